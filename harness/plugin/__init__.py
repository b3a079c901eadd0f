"""The public API for methods. It imports no deep-learning library."""

from harness.plugin.augmentation import Augmentation
from harness.plugin.job import Array, Job, Part, Setup
from harness.plugin.method import Family, Input, Method
from harness.plugin.paper import PaperProtocol, Repeat, Schedule
from harness.plugin.space import Choice, Fixed, Integer, LogUniform, Settings, Space, Uniform
from harness.plugin.stage import Model, Stage
from harness.plugin.weights import Weights

__all__ = [
    "Array",
    "Augmentation",
    "Choice",
    "Family",
    "Fixed",
    "Input",
    "Integer",
    "Job",
    "LogUniform",
    "Method",
    "Model",
    "PaperProtocol",
    "Part",
    "Repeat",
    "Schedule",
    "Settings",
    "Setup",
    "Space",
    "Stage",
    "Uniform",
    "Weights",
]
