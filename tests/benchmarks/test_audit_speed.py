"""How many tables the auditor decides in time, and its verdicts beside mlscorecheck's."""

import time
from collections import Counter
from decimal import Decimal

import numpy as np

import harness
from harness.auditor.arithmetic import judge
from harness.auditor.verdicts import WORST_FIRST
from harness.reported.claims import OVERALL, Claim, Figure
from tests.benchmarks.conftest import FACTS, MEASURED
from tests.forms import FORMS, table_with_a_change, true_table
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


def test_tables_as_reviewers_have_them(smallest, tmp_path):
    found, changed = Counter(), Counter()
    for number in range(7 if smallest else 2000):
        printed = true_table(FORMS[number % len(FORMS)], seed=10_000 + number)
        verdicts = harness.audit(**printed.arguments(tmp_path))[0].verdicts
        worst = min((verdict.verdict for verdict in verdicts), key=WORST_FIRST.index)
        found[worst + ", in part unchecked" * any(each.unchecked for each in verdicts)] += 1
    for number in range(2 if smallest else 400):
        printed, true = table_with_a_change(seed=10_000 + number)
        (verdict,) = harness.audit(**printed.arguments(tmp_path))[0].verdicts
        is_mended = bool(verdict.mend) and verdict.mend.changes[0].fitting == true
        changed[verdict.verdict + ", with the true figure as its mend" * is_mended] += 1
    FACTS.append(f"True tables in every form: {dict(found)}. With a change: {dict(changed)}")
    assert not any(kind.startswith("impossible") for kind in found)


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
