"""How many tables the auditor decides in time, and its verdicts beside mlscorecheck's."""

import time
from collections import Counter
from decimal import Decimal

import numpy as np

from harness.auditor.arithmetic import judge
from harness.results.claims import OVERALL, Claim, Figure
from tests.benchmarks.conftest import FACTS, MEASURED
from tests.tables import figures_of, random_claim, random_matrices

THEIR_NAMES = {
    "accuracy": "acc",
    "recall": "sens",
    "specificity": "spec",
    "precision": "ppv",
    "f1": "f1p",
}


def test_share_decided_within_five_seconds(smallest):
    rng, found = np.random.default_rng(2027), Counter()
    for _ in range(5 if smallest else 1000):
        claim = random_claim(rng)
        rows = (
            "averages only" if all(f.label == OVERALL for f in claim.figures) else "with class rows"
        )
        found[rows, judge(claim, seconds=5).verdict] += 1
    FACTS.append(f"Audit of true tables: {dict(sorted(found.items()))}")
    assert "impossible" not in {verdict for _, verdict in found}


def test_binary_tables_beside_mlscorecheck(smallest):
    """Half the tables have one figure moved. Its tolerance is one unit of the last digit."""
    from mlscorecheck.check.binary import check_1_testset_no_kfold

    rng, seconds, verdicts = np.random.default_rng(0), Counter(), Counter()
    for index in range(4 if smallest else 200):
        (matrix,) = random_matrices(rng, runs=1, classes=2)
        true = figures_of(matrix, "macro", "against the rest")
        values = {name: true["c0", name] for name in THEIR_NAMES}
        values["recall"] = abs(values["recall"] - index % 2 * rng.uniform(0.001, 0.02))
        sizes = matrix.sum(1).tolist()
        figures = [
            Figure(OVERALL if n == "accuracy" else "c0", n, Decimal(f"{v:.4f}"))
            for n, v in values.items()
        ]

        began = time.perf_counter()
        ours = judge(Claim("", {"c0": sizes[0], "c1": sizes[1]}, figures=figures)).verdict
        between = time.perf_counter()
        scores = {THEIR_NAMES[figure.metric]: float(figure.value) for figure in figures}
        theirs = check_1_testset_no_kfold({"p": sizes[0], "n": sizes[1]}, scores, eps=1e-4)[
            "inconsistency"
        ]
        seconds.update({"ours": between - began, "mlscorecheck": time.perf_counter() - between})
        verdicts[
            "moved" if index % 2 else "true", ours, "inconsistent" if theirs else "consistent"
        ] += 1
    MEASURED["audit", "binary tables"] = dict(seconds)
    FACTS.append(f"Binary tables (table, ours, mlscorecheck): {dict(sorted(verdicts.items()))}")
    assert not any(table == "true" and ours != "possible" for table, ours, _ in verdicts)
