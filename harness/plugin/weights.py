"""Pretrained weights: declared by a stage, fetched by the harness before any training."""

import re
from pathlib import Path

import msgspec

from harness.common.errors import MethodError
from harness.storage.cache import cached_folder
from harness.storage.digests import digest, file_digest
from harness.storage.folders import weights_dir

SUFFIXES = (".safetensors", ".pth")
_DAY_SECONDS = 86_400


class Weights(msgspec.Struct, frozen=True):
    name: str
    """The file's name in HARNESS_WEIGHTS, without its suffix."""
    hub_repository: str = ""
    url: str = ""
    path: str = ""
    """A checkpoint of one's own."""
    mean: tuple[float, ...] | None = None
    """With `std`, the normalisation that the weights expect, where their source says."""
    std: tuple[float, ...] | None = None

    @classmethod
    def timm(cls, model: str) -> "Weights":
        """The weights of a timm model, such as `resnet18` or `resnet18.a1_in1k`."""
        from timm.models import get_pretrained_cfg

        config = get_pretrained_cfg(model)
        if config is None or not (config.hf_hub_id or config.url):
            raise ValueError(f"timm has no pretrained weights for '{model}'")
        mean, std = tuple(config.mean), tuple(config.std)
        if repository := config.hf_hub_id:
            return cls(repository.rpartition("/")[2], repository, mean=mean, std=std)
        return cls(f"{config.architecture}.{config.tag}", url=str(config.url), mean=mean, std=std)

    @classmethod
    def torchvision(cls, model: str) -> "Weights":
        from torchvision.models import get_model_weights

        weights = get_model_weights(model)["DEFAULT"]
        preparation = weights.transforms()
        return cls(model, url=weights.url, mean=tuple(preparation.mean), std=tuple(preparation.std))

    @classmethod
    def file(cls, path: str | Path) -> "Weights":
        """A safetensors or PyTorch checkpoint. A relative path starts in the current folder."""
        return cls(Path(path).stem, path=str(path))

    def locate(self) -> Path:
        """The plugin's own file, the file in HARNESS_WEIGHTS, or else a download of it."""
        if self.path:
            if not (own := Path(self.path).expanduser().absolute()).is_file():
                raise MethodError(f"Its checkpoint {own} does not exist.")
            return own
        for suffix in SUFFIXES:
            if (path := weights_dir() / f"{self.name}{suffix}").is_file():
                return path
        name = self.name + (".safetensors" if self.hub_repository else ".pth")
        key = digest({"name": self.name, "hub_repository": self.hub_repository, "url": self.url})
        try:
            return cached_folder("weights", key, lambda f: self._download(f / name)) / name
        except Exception as error:  # The clients raise errors of many kinds.
            page = f"https://huggingface.co/{self.hub_repository}/resolve/main/model.safetensors"
            raise MethodError(
                f"No pretrained weights for {self.name} ({type(error).__name__}). Download "
                f"{self.url or page} and save it as {weights_dir() / name}."
            ) from error

    def _download(self, path: Path) -> None:
        if self.hub_repository:
            from huggingface_hub import constants, hf_hub_download
            from huggingface_hub.utils import logging

            logging.set_verbosity_error()
            # Mirrors ask for a time-out of decades, which overflows when a connection opens.
            constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _DAY_SECONDS)
            fetched = hf_hub_download(self.hub_repository, "model.safetensors")
            path.write_bytes(Path(fetched).read_bytes())
        else:
            import pooch

            pooch.get_logger().setLevel("WARNING")
            pooch.retrieve(self.url, None, path.name, path.parent)
            # As torch.hub asks, most file names end with the start of their SHA-256.
            checksum = re.search(r"-([0-9a-f]{8,32})\.\w+$", self.url)
            if checksum and not file_digest(path).startswith(checksum[1]):
                raise ValueError("the download does not match its checksum")
