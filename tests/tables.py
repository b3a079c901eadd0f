"""Reported tables that are computed from real confusion matrices, with scikit-learn."""

import math
import warnings
from decimal import Decimal

import numpy as np
from sklearn import metrics

from harness.reported.claims import OVERALL, Claim, Figure

METRICS = ("accuracy", "precision", "recall", "specificity", "fpr", "f1", "mcc")


def random_matrices(rng, runs, classes=None, most=20_000):
    classes = classes or int(rng.integers(2, 6))
    total = int(np.exp(rng.uniform(np.log(20), np.log(most))))
    sizes = 1 + rng.multinomial(
        total - classes, rng.dirichlet(np.full(classes, rng.choice([1, 30])))
    )
    rates = rng.dirichlet(np.ones(classes), classes) + np.eye(classes) * np.exp(
        rng.uniform(-1, 5, classes)
    )
    rates /= rates.sum(1, keepdims=True)
    return np.array(
        [
            [rng.multinomial(size, row) for size, row in zip(sizes, rates, strict=True)]
            for _ in range(runs)
        ]
    )


def figures_of(matrix, average, class_accuracy):
    classes = len(matrix)
    true, called = np.divmod(np.arange(classes**2), classes)
    weighed = {"sample_weight": matrix.ravel()}
    with warnings.catch_warnings(action="ignore"):
        precision, recall, f1, sizes = metrics.precision_recall_fscore_support(
            true, called, zero_division=0, **weighed
        )
        mcc = [metrics.matthews_corrcoef(true == c, called == c, **weighed) for c in range(classes)]
    (tn, fp), (_, tp) = metrics.multilabel_confusion_matrix(true, called, **weighed).transpose(
        1, 2, 0
    )
    columns = {
        "precision": precision,
        "recall": recall,
        "specificity": tn / (tn + fp),
        "fpr": fp / (tn + fp),
        "f1": f1,
        "mcc": mcc,
    }
    columns["accuracy"] = recall if class_accuracy == "recall" else (tp + tn) / matrix.sum()
    figures = {
        (f"c{c}", name): values[c] for name, values in columns.items() for c in range(classes)
    }
    figures |= {
        (OVERALL, name): np.average(values, weights=sizes if average == "weighted" else None)
        for name, values in columns.items()
    }
    return figures | {(OVERALL, "accuracy"): matrix.trace() / matrix.sum()}


def random_claim(rng, runs=1, classes=None):
    """Any rows and columns of the full table, rounded or cut off, in percent or as fractions."""
    matrices = random_matrices(rng, runs, classes)
    ways = rng.choice(["macro", "weighted"]), rng.choice(["recall", "against the rest"])
    every = [figures_of(matrix, *ways) for matrix in matrices]
    decimals, scale = int(rng.integers(1, 5)), int(rng.choice([1, 100]))
    shorten = rng.choice([round, math.trunc])
    columns = (
        METRICS if rng.random() < 0.5 else rng.choice(METRICS, rng.integers(1, 7), replace=False)
    )
    rows = rng.choice(["all", "all", "classes", OVERALL])
    figures = [
        Figure(
            label,
            name,
            Decimal(
                shorten(np.mean([run[label, name] for run in every]) * scale * 10**decimals)
            ).scaleb(-decimals),
        )
        for label, name in every[0]
        if name in columns and (rows == "all" or (label == OVERALL) == (rows == OVERALL))
    ]
    supports = {f"c{c}": int(size) for c, size in enumerate(matrices[0].sum(1))}
    return Claim(str(matrices.tolist()), supports, figures=figures, runs=runs)
