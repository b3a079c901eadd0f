"""What a model is shown of each image: a region of its pixels, or only its attributes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.data.attribute_features import attribute_file, attributes_key
from harness.data.regions import Region, region_file, region_key, require_masks
from harness.data.split import LabelledDataset


@dataclass(frozen=True)
class View:
    data: LabelledDataset
    region: Region
    size: int
    of_attributes: bool

    def __post_init__(self) -> None:
        require_masks(self.data, self.region)

    @cached_property
    def key(self) -> str:
        """A digest of what it shows beyond the images' own files; "" if that is nothing."""
        if self.of_attributes:
            return attributes_key(self.data.dataset)
        return region_key(self.data, self.region)

    @cached_property
    def file(self) -> Path:
        """A .npy file with an entry for each sample."""
        if self.of_attributes:
            return attribute_file(self.data.dataset)
        return region_file(self.data, self.region, self.key, self.size)
