"""Pretrained weights: declared by a stage, fetched by the harness before any training."""

from pathlib import Path

import msgspec

from harness.common.errors import MethodError
from harness.storage.cache import cached_folder
from harness.storage.digests import digest, file_digest
from harness.storage.folders import weights_dir

SUFFIXES = (".safetensors", ".pth")


class Weights(msgspec.Struct, frozen=True):
    name: str
    """The file's name in HARNESS_WEIGHTS, without its suffix."""
    hub_repository: str = ""
    url: str = ""

    @classmethod
    def timm(cls, model: str) -> "Weights":
        """The weights of a timm model, such as `resnet18` or `resnet18.a1_in1k`."""
        from timm.models import get_pretrained_cfg

        config = get_pretrained_cfg(model)
        if config is None or not config.hf_hub_id:
            raise ValueError(f"timm has no pretrained weights for '{model}'")
        return cls(config.hf_hub_id.rpartition("/")[2], hub_repository=config.hf_hub_id)

    @classmethod
    def torchvision(cls, model: str) -> "Weights":
        from torchvision.models import get_model_weights

        return cls(model, url=get_model_weights(model)["DEFAULT"].url)

    def locate(self) -> Path:
        """The file in HARNESS_WEIGHTS, or else a download of it."""
        for suffix in SUFFIXES:
            if (path := weights_dir() / f"{self.name}{suffix}").is_file():
                return path
        name = self.name + (".safetensors" if self.hub_repository else Path(self.url).suffix)
        try:
            return cached_folder("weights", digest(self), lambda f: self._download(f / name)) / name
        except Exception as error:  # The clients raise errors of many kinds.
            page = f"https://huggingface.co/{self.hub_repository}/resolve/main/model.safetensors"
            raise MethodError(
                f"No pretrained weights for {self.name} ({type(error).__name__}). Download "
                f"{self.url or page} and save it as {weights_dir() / name}."
            ) from None

    def _download(self, path: Path) -> None:
        if self.hub_repository:
            from huggingface_hub import hf_hub_download
            from huggingface_hub.utils import logging

            logging.set_verbosity_error()
            fetched = hf_hub_download(self.hub_repository, "model.safetensors")
            path.write_bytes(Path(fetched).read_bytes())
        else:
            import pooch

            pooch.get_logger().setLevel("WARNING")
            pooch.retrieve(self.url, None, path.name, path.parent)
            # torchvision's file names end with the start of their SHA-256.
            if not file_digest(path).startswith(Path(self.url).stem.rpartition("-")[2]):
                raise ValueError("the download does not match its checksum")
