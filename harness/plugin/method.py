"""Methods: an input, and the stages that turn it into probabilities."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from harness.plugin.augmentation import Augmentation, Transform
from harness.plugin.job import Array
from harness.plugin.paper import PaperProtocol
from harness.plugin.stage import Stage


@dataclass(frozen=True)
class Input:
    size: int
    """The side in pixels. Short budgets lower it, but not below `min_size`."""
    channels: int = 1
    """Images are grey; a network that asks for 3 channels gets the same image in each."""
    min_size: int = 32
    enhance: Callable[[Array], Array] | None = None
    """Applied to every image, as a uint8 array (size, size), before anything else."""
    attributes: bool = False
    """For a control: in place of pixels, numbers for age, image size, source, view and sex."""


@dataclass(frozen=True)
class Method:
    """Assign one to a name at the top level of a plugin.

    `name`, `summary`, `on_request` and `shortcut` are read without importing the file, so they
    must be literals. The name defaults to the file's, and the summary to its docstring.
    """

    input: Input
    stage: Stage
    """The last stage, which gives the probabilities."""
    _: KW_ONLY
    name: str = ""
    summary: str = ""
    on_request: bool = False
    """Leaves a built-in method out of `all`."""
    baseline: bool = False
    shortcut: bool = False
    """Marks a baseline as a control, which cannot see the lungs. Tables say what it reaches."""
    coarse: bool = False
    """Marks a control that does see the lungs, but no detail of them."""
    augmentation: Augmentation | Transform | None = None
    paper: PaperProtocol | None = None

    def stages(self) -> list[Stage]:
        """Every stage once, upstream ones first."""

        def up_to(stage: Stage) -> list[Stage]:
            return [*(each for earlier in stage.upstream for each in up_to(earlier)), stage]

        return list(dict.fromkeys(up_to(self.stage)))

    def stage_named(self, name: str) -> Stage:
        return {stage.name: stage for stage in self.stages()}[name]


@dataclass(frozen=True)
class Family:
    """Methods called `name:ARGUMENT`, each made by `make(ARGUMENT)`."""

    make: Callable[[str], Method]
    _: KW_ONLY
    name: str
    summary: str = ""
