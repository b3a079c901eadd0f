import itertools
from collections import Counter
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

import harness
from harness.auditor import relations
from harness.auditor.arithmetic import judge
from harness.auditor.checkable import checkable
from harness.auditor.readings import families, first_fit
from harness.reported.claims import OVERALL, Claim, Figure
from harness.reported.reader import read_claims
from tests.forms import SHARES, by_class, of_model
from tests.tables import random_claim


def verdicts(method):
    return {verdict.model: verdict for verdict in harness.audit(method)[0].verdicts}


def overall(supports=(), total=None, runs=1, **figures):
    printed = [Figure(OVERALL, name, Decimal(text)) for name, text in figures.items()]
    return Claim("model", {f"c{i}": size for i, size in enumerate(supports)}, total, printed, runs)


def test_bayes_squeezenets_tables_are_possible():
    main, raw = verdicts("bayes-squeezenet").values()
    assert (main.verdict, main.matrix) == ("possible", [[153, 0, 0], [0, 150, 3], [1, 4, 148]])
    assert "Consistent is not validated" in main.reason
    assert (raw.verdict, np.trace(raw.matrix)) == ("possible", 488)


def test_covidnets_figures_fit_245_of_253_and_a_mean_of_five():
    found = verdicts("covidnet")
    assert {verdict.verdict for verdict in found.values()} == {"possible"}
    assert "245 of 253" in found["CovidNet, three classes"].reason
    assert "2,479 of 2,480" in found["KNN, mean of five"].reason
    for sizes in ({"supports": (250, 246)}, {"total": 496}):
        assert judge(overall(accuracy="99.96", **sizes)).verdict == "impossible"
        assert "2,479 of 2,480" in judge(overall(accuracy="99.96", runs=5, **sizes)).reason
    assert "245 of 253" in judge(overall(total=253, accuracy="96.84")).reason


def test_the_fusion_papers_rows_break_two_relations():
    (audit,) = harness.audit("fusion")
    broken = {
        verdict.model: {conflict.rule for conflict in verdict.conflicts}
        for verdict in audit.verdicts
    }
    counts = Counter(rule for rules in broken.values() for rule in rules)
    assert (len(broken), counts[relations.F1_ABOVE], counts[relations.ACCURACY_NOT_RECALL]) == (
        90,
        46,  # One more is above it by a hair, which rounding twice explains.
        61,
    )
    for headline in (
        "QSVM, fused, radiography",
        "CSVM, fused, covid-gan-mini",
        "WNN, fused, cxr-tb",
    ):
        assert relations.ACCURACY_NOT_RECALL in broken[headline]
    assert Counter(verdict.verdict for verdict in audit.verdicts)["impossible"] == 73


def test_sqnets_table_5_is_impossible_for_any_class_sizes():
    verdict = verdicts("sqnet")["SQNet, four classes"]
    assert verdict.verdict == "impossible"
    assert all(words in verdict.reason for words in ("viral f1 88.3", "3.5 points", "Assumed"))


def test_true_tables_of_one_run_are_never_impossible():
    """The share that is decided in time is measured in the benchmarks."""
    rng = np.random.default_rng(0)
    for _ in range(300):
        claim = random_claim(rng)
        only_averages = all(figure.label == OVERALL for figure in claim.figures)
        verdict = judge(claim, seconds=0.5 if only_averages else 60).verdict
        assert verdict == "possible" or (only_averages and verdict == "undecided"), claim


@pytest.mark.parametrize(("runs", "sized"), [(2, True), (5, True), (1, False), (3, False)])
def test_true_means_and_tables_without_sizes_are_never_impossible(runs, sized):
    rng, found = np.random.default_rng(runs), Counter()
    for _ in range(25):
        claim = random_claim(rng, runs)
        if not sized:
            claim = replace(
                claim,
                supports=dict.fromkeys(claim.supports),
                total=rng.choice([None, claim.images]),
            )
        found[judge(claim, seconds=0.3).verdict] += 1
    assert not found["impossible"]
    assert found["possible"] >= 10


def every_matrix(sizes):
    rows = [
        [r for r in itertools.product(range(n + 1), repeat=len(sizes)) if sum(r) == n]
        for n in sizes
    ]
    return list(itertools.product(*rows))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("sizes", [(9, 14), (3, 4, 5), (None, None)])
def test_verdicts_on_small_tables_are_those_of_trying_every_matrix(sizes):
    """Without sizes, there are 13 images in all."""
    rng, found = np.random.default_rng(1), Counter()
    splits = [sizes] if all(sizes) else [(n, 13 - n) for n in range(1, 13)]
    every = np.array([matrix for split in splits for matrix in every_matrix(split)])[:, None]
    ours = {"balanced": "balanced_accuracy"}
    for _ in range(50):
        matrix, way = every[rng.integers(len(every)), 0], rng.choice(["class", "macro", "weighted"])
        true = {("c0", name, OVERALL): value for name, value in by_class(matrix).iloc[0].items()}
        true |= {
            (OVERALL, n, way.replace("class", "")): v
            for n, v in of_model(matrix, way).items()
            if n in SHARES
        }
        keys, figures = [key for key, value in true.items() if np.isfinite(value)], []
        for label, name, average in (keys[i] for i in rng.choice(len(keys), 4, replace=False)):
            value = true[label, name, average]
            value += 0.04 * (rng.random() < 0.25) * (name in SHARES) * np.sign(0.5 - value)
            figures.append(
                Figure(label, ours.get(name, name), Decimal(f"{value:.2f}"), average=average)
            )
        claim = replace(overall(sizes, total=int(matrix.sum())), figures=figures)
        (form,) = checkable(claim)
        readings = families(form.claim, form.choices(widest=True)[0], sizes)
        expected = (
            "possible"
            if any(first_fit(options, every) for _, options in readings)
            else "impossible"
        )
        assert judge(claim, seconds=60).verdict == expected, claim
        found[expected] += 1
    assert min(found["possible"], found["impossible"]) > 8


def test_without_sizes_only_what_holds_for_all_sizes_is_checked():
    def verdict(f1, average):
        claim = overall(precision="90.0", recall="80.0", f1=f1)
        return judge(replace(claim, figures=[replace(f, average=average) for f in claim.figures]))

    assert verdict("88.0", "macro").verdict == "impossible"
    assert verdict("84.0", "macro").verdict == "possible"
    assert "F1 as a" in verdict("88.0", "").condition


def test_a_time_out_is_undecided():
    verdict = judge(
        overall((700, 900, 800), precision="91.23", recall="90.11", f1="90.57"), seconds=1e-9
    )
    assert (verdict.verdict, verdict.matrix) == ("undecided", None)


def test_the_interval_is_what_the_test_size_allows():
    assert judge(overall((50, 50), accuracy="90")).accuracy_interval == pytest.approx(
        [0.83, 0.947], abs=0.001
    )


CLEAN = (
    "model,class,support,accuracy,recall\nNet,sick,1200,,95.50\nNet,well,800,,90.00\n"
    "Net,overall,2000,93.30,\n"
)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("95.50", "9.550E+01"),
        "Table 2\n\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("1200", '"1,200"').replace("2000", "2000.0").replace(",,", ",-,"),
        CLEAN.replace("recall", "Recall (%)")
        .replace("overall", "Total")
        .replace("\nNet,w", "\n,w"),
    ],
)
def test_a_table_as_people_type_it_gives_the_same_claim(tmp_path, text):
    (tmp_path / "clean.csv").write_text(CLEAN)
    (tmp_path / "typed.csv").write_text(text)
    assert read_claims(tmp_path / "typed.csv") == read_claims(tmp_path / "clean.csv")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("95.50", "955.0", "line 2: the recall '955.0' is neither"),
        ("800", "80.5", "line 3: the support '80.5'"),
        ("well", "Sick", "the class 'Sick' twice"),
        ("2000", "1000", "have 2,000 images, but its overall row has 1,000"),
        ("accuracy,recall", "auc,loss", "no figures"),
    ],
)
def test_a_bad_table_gets_its_cause(tmp_path, old, new, cause):
    (tmp_path / "table.csv").write_text(CLEAN.replace(old, new))
    with pytest.raises(harness.InputError, match=cause):
        harness.audit(tmp_path / "table.csv")
