"""Classical classifiers as stages: any scikit-learn estimator, and quick ones of our own."""

from harness.heads.discriminant import Discriminant
from harness.heads.neighbours import DISTANCES, Neighbours
from harness.heads.stage import Estimator
from harness.heads.svm import KernelSVM

__all__ = ["DISTANCES", "Discriminant", "Estimator", "KernelSVM", "Neighbours"]
