"""The audit as a reviewer meets it: what it reads, and what it says."""

import json
import re
import subprocess
from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.auditor.arithmetic import judge
from harness.reported.reader import read_text_claims
from tests.forms import FORMS, table_with_a_change, true_table

REPORT = """
              precision    recall  f1-score   support

       covid       0.84      0.91      0.87        45
      normal       0.88      0.88      0.88       125
   pneumonia       0.88      0.83      0.85        84

    accuracy                           0.87       254
   macro avg       0.86      0.87      0.87       254
weighted avg       0.87      0.87      0.87       254
"""
MATRIX = [[41, 3, 1], [6, 110, 9], [2, 12, 70]]


def audit(text=None, **options):
    return harness.audit(text=text, **options)[0]


def said(text=None, **options):
    return " ".join(audit(text, **options).opening)


def test_each_case_gets_the_verdict_in_its_name(real_data):
    if not (cases := sorted((real_data.parent / "cases").glob("*possible-*"))):
        pytest.skip("needs the tables in cases/, beside HARNESS_DATA")
    for path in cases:
        (verdict,) = harness.audit(path)[0].verdicts
        assert (verdict.verdict, verdict.unchecked) == (path.name.partition("-")[0], [])


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__name__)
def test_true_tables_in_every_form_are_read_whole_and_never_accused(tmp_path, form):
    found = Counter()
    for seed in range(20):
        for verdict in harness.audit(**true_table(form, seed).arguments(tmp_path), seconds=2)[
            0
        ].verdicts:
            assert not verdict.unchecked
            found[verdict.verdict] += 1
    assert not found["impossible"]
    assert found["possible"] >= 19


def test_a_change_of_two_points_is_caught_and_mended(tmp_path):
    caught = mended = 0
    for seed in range(20):
        printed, true = table_with_a_change(seed)
        (verdict,) = harness.audit(**printed.arguments(tmp_path))[0].verdicts
        caught += verdict.verdict == "impossible"
        mended += bool(verdict.mend) and verdict.mend.changes[0].fitting == true
    assert caught >= 19
    assert mended >= 15


def test_the_opening_gives_the_conflict_its_arithmetic_the_mend_and_the_interval():
    text = said(claims="accuracy=98.7 sensitivity=91.0 specificity=96.0", counts="100,200")
    for words in (
        "(100 x 91 + 200 x 96) / 300 = 94.33",
        "94.3 for the accuracy",
        "4.4 points lower",
    ):
        assert words in text
    assert "[[91, 9], [8, 192]]" in text
    assert "interval of 96.9 to 99.6%" in text


def test_a_false_npv_is_checked_and_an_unknown_column_is_named_first():
    table = (
        "Class,Support,Sensitivity,NPV,AUC\ncovid,50,0.900,0.400,0.9\nnormal,150,0.933,0.818,0.9"
    )
    first, second = audit(table).opening
    assert first == "As printed, these figures are impossible together (left unchecked: AUC)."
    assert "0.966 for the NPV of covid (140/145" in second


@pytest.mark.parametrize(
    "sentence",
    [
        "accuracy=98.3 sensitivity=96.7 specificity=100 positives=60 negatives=60",
        "acc=98.3 sens=96.7 spec=100 p=60 n=60",
        "accuracy 98.3%, sensitivity 96.7% and specificity 100% in 60 cases and 60 controls",
        "acc=98.3,sens=96.7,spec=100,n=120",
        "On 120 images it reached 98.3% accuracy, 96.7% sensitivity and 100% specificity.",
        "Accuracy, sensitivity and specificity were 0.983, 0.967 and 1.0 "
        "in 60 COVID-19 and 60 normal cases",
        "accuracy 98.3% (95% CI 94.1-99.8), sensitivity 96.7% (58/60), specificity 100% (60/60)",
        "TP=58 FN=2 FP=0 TN=60 LR-=0.03 kappa=0.97 accuracy=98.3",
    ],
)
def test_one_sentence_is_enough(sentence):
    (verdict,) = audit(claims=sentence).verdicts
    assert (verdict.verdict, verdict.unchecked) == ("possible", [])
    assert verdict.matrix[0][0] + verdict.matrix[1][1] == 118
    assert (
        audit(claims=sentence.replace("98.3", "95.0").replace("0.983", "0.85"), counts="60,60")
        .verdicts[0]
        .verdict
        == "impossible"
    )


def test_with_only_a_total_two_classes_are_assumed_aloud():
    claims = "accuracy=93.3 sensitivity=96.0 specificity=98.0"
    assert "impossible" in (text := said(claims=claims, total=300))
    assert "add --classes" in text
    assert "are possible" in said(claims=claims, total=300, which=harness.Which(classes=3))
    table = "Model,Accuracy,Sensitivity,Specificity\nNet,93.3,96.0,98.0"
    assert "if there are 3 classes" in (text := said(table, total=300))
    assert "with two classes they conflict" in text


def test_a_spread_is_checked_for_what_holds_of_runs_folds_and_intervals():
    def verdict(accuracy):
        figures = f"accuracy={accuracy} ± 0.2 sensitivity=91.4 ± 1.1 specificity=96.3 ± 0.6"
        return audit(claims=figures, counts="100,200").verdicts[0]

    assert [verdict(each).verdict for each in (94.7, 95.3, 99.5)] == [
        "possible",
        "possible",
        "impossible",
    ]
    assert "folds differ" in verdict(95.3).condition


@pytest.mark.parametrize(
    ("rival", "words"),
    [(94.0, "whichever images"), (91.0, "a paired test"), (85.0, "more than the noise")],
)
def test_the_lead_over_the_runner_up_is_held_against_the_test_size(rival, words):
    assert words in said(f"Model,Accuracy\nOurs,95.0\nTheirs,{rival}\nOld,70.0", total=200)


@pytest.mark.parametrize(
    "text",
    [
        ",covid,normal,pneumonia\ncovid,41,3,1\nnormal,6,110,9\npneumonia,2,12,70",
        "pneumonia,normal,covid,\n1,3,41,covid\n9,110,6,normal\n70,12,2,pneumonia",
        "41 3 1\n6 110 9\n2 12 70",
        "Predicted  a  b  c\nTrue\na  41  3  1\nb  6  110  9\nc  2  12  70",
        "|Predicted \\ True|a|b|c|\n|-|-|-|-|\n|a|41|6|2|\n|b|3|110|12|\n|c|1|9|70|",
        "\tPredicted\t\t\nActual\tb\ta\tc\na\t3\t41\t1\nb\t110\t6\t9\nc\t12\t2\t70",
        "Class,a,b,c,Recall\na,41,3,1,91.1\nb,6,110,9,88.0\nc,2,12,70,83.3",
        f"{REPORT}\nConfusion matrix:\n[[41 6 2]\n [3 110 12]\n [1 9 70]]",
    ],
)
def test_a_confusion_matrix_is_read_whichever_way_it_lies(text):
    assert [(v.matrix, v.unchecked) for v in audit(text).verdicts] == [(MATRIX, [])]
    assert "221 of 254 right" in said(text)


def test_figures_are_held_against_the_matrix_beside_them():
    assert "87.0 for the accuracy (221/254" in said(f"Accuracy: 89.0\n{MATRIX}")


SHAPES = {
    "a report in Markdown, with loose lines": """
| | precision | recall | f1-score | support |
|--|--|--|--|--|
| negative | 0.95 | 0.87 | 0.91 | 46 |
| positive | 0.87 | 0.95 | 0.91 | 42 |
| accuracy | | | 0.91 | 88 |

sensitivity: 0.87

specificity: 0.95
""",
    "a table for each metric, of only some classes": """
### Net on the third release (50 test images)
<table><tr><th colspan="3">Sensitivity (%)</th></tr>
<tr><td>Normal</td><td>Pneumonia</td></tr><tr><td>92.0</td><td>96.0</td></tr></table>
<table><tr><th colspan="3">Positive Predictive Value (%)</th></tr>
<tr><td>Normal</td><td>Pneumonia</td></tr><tr><td>86.8</td><td>98.0</td></tr></table>
""",
    "metrics down the side": "| Metric | Value |\n|--|--:|\n| Accuracy | **87.01%** |\n"
    "| Macro F1 | 0.869 |\n| COVID-19 sensitivity | 91.11% |\n| Test images | 254 |",
    "a figure that was rounded twice": "Class,Recall,Support\na,0.945,1603\nb,0.900,100\n"
    "Accuracy,94.19%,",
    "nearly perfect, with its matrix": "Accuracy: 99.50%\n[[1495, 5], [5, 495]]\n"
    "  precision recall support\nNormal 1.00 1.00 1500\nTB 0.99 0.99 500",
    "summary rows in a column of F1": "|Class|F1-score|\n|-|-|\n|COVID|0.87|\n|Normal|0.88|\n"
    "|Viral Pneumonia|0.85|\n|**Accuracy**|**87.0%**|\n|**Macro F1**|**0.87**|",
    "several reports under titles": f"### 1. Small\n```\n{REPORT}```\n### 2. Large\n{REPORT}",
    "one accuracy beside each model's classes": r"""
\begin{tabular}{|l|l|c|c|}\hline
\textbf{Model} & Class & \makecell{Recall\\(\%)} & Acc. (\%) \\ \hline % our results
\multirow{2}{*}{Net~\cite{a}} & COVID & \textbf{90.0} & \multirow{2}{*}{92.5} \\ \cline{2-3}
 & Normal & 93.3$^{*}$ & \\ \hline
\end{tabular}""",
    "one class's accuracy alone": "Class,N,Acc,Recall\ncovid,50,90.0,90.0\nnormal,150,,93.3",
    "its metric in its title": "Sensitivity by type\nModel Normal COVID-19\nNet 98.0 58.7",
    "a heading over the rest": ',Metrics,,\nModel,"Recall\n(%)",Specificity,N\nNet,90.0,93.3,200',
    "two data sets side by side": ",Set A,,Set B,\nModel,Se,Sp,Se,Sp\nNet,90.0,93.3,71.0,60.5",
    "folds and their mean": "Fold,Accuracy,N\n1,90.0,50\n2,92.0,50\n3,92.0,50\nMean,91.3,50",
    "several findings to an image": "precision recall f1-score support\nMass 0.80 0.60 0.69 400\n"
    "Edema 0.50 0.90 0.64 300\nmicro avg 0.61 0.73 0.66 700",
    "fractions padded to percentages": "Model,Accuracy,Recall,Precision,Pos,Neg\n"
    "Net,87.00,91.00,84.00,131,155",
    "copied from a PDF": "Table 3 Results on the test set\n"
    "Method Accuracy (%) Macro F1 score Balanced accuracy\n"
    "Smith et al. [12] 87.0 86.9 87.5\nResNet 50 91.3 90.2 90.9",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_made_up_tables_in_the_shapes_of_public_ones(shape):
    verdicts = audit(SHAPES[shape]).verdicts
    assert {verdict.verdict for verdict in verdicts} == {"possible"}
    assert any(verdict.unchecked for verdict in verdicts) == shape.startswith("several findings")


def test_what_is_not_a_test_figure_is_named_and_not_held_against_the_rest():
    table = """
    |Type|Train accuracy|Test accuracy|COVID-19 Sensitivity|Top-5 accuracy|# Params|Model|
    |--|--|--|--|--|--|--|
    | ckpt | 0.9871 | 0.925 | __0.90__ | 0.999 | 40.2 | [Net A](a.html) |
    | ckpt | 0.9913 | 0.950 | 0.87 (on 31 test) | 0.999 | 11.7 | [Net B](b.html) |
    """
    first, second = audit(table, counts="covid=50,normal=150").verdicts
    assert (first.model, first.matrix) == ("Net A", [[45, 5], [10, 140]])
    assert first.unchecked == ["Type", "Train accuracy", "Top-5 accuracy", "# Params"]
    assert "the sensitivity of COVID-19 '0.87 (on 31 test)'" in second.unchecked


def test_a_matrix_of_shares_gives_its_recalls():
    shares = "        covid normal\ncovid 0.91 0.09\nnormal 0.07 0.93"
    (verdict,) = audit(shares, counts="covid=20,normal=150").verdicts
    assert (verdict.verdict, verdict.unchecked) == ("impossible", ["the shares off the diagonal"])


@pytest.mark.parametrize(
    "text",
    [
        "Positives: 50\nNegatives: 150\nSensitivity: 90.0\nSpecificity: 93.3",
        "Model,Sensitivity,Specificity\nNet,90.0,93.3\n\npositives=50 negatives=150",
        "sensitivity=90.0 specificity=93.3 positives=50 total=200",
    ],
)
def test_sizes_on_lines_of_their_own_count(text):
    assert [v.matrix for v in audit(text).verdicts] == [[[45, 5], [10, 140]]]


@given(st.sampled_from([REPORT, *SHAPES.values()]), st.integers(0, 10**6).map(Random))
def test_a_mangled_table_is_read_or_refused_but_never_crashes(text, random):
    pieces = re.findall(r"[\w.]+|\W", text)
    for _ in range(random.randint(1, 6)):
        pieces[random.randrange(len(pieces))] = random.choice(
            [*pieces, "", "0", "inf", "TP", "1/2"]
        )
    with suppress(harness.InputError):
        claims = read_text_claims("".join(pieces), "text")
        assert all(judge(claim, seconds=0.02).reason for claim in claims)


def test_a_sentence_about_two_models_accuses_neither():
    (verdict,) = audit(claims="Ours had an accuracy of 95.0, theirs an accuracy of 90.0").verdicts
    assert (verdict.verdict, verdict.unchecked) == ("possible", ["all from the second accuracy on"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"text": "|Model|AUC|\n|Net|0.9|"}, "only AUC"),
        ({"text": "x" * 3_000_000}, "longer than the limit"),
        ({"claims": "accuracy=90", "counts": "1,000"}, "without a comma"),
        ({"claims": "accuracy=90 n=100", "counts": "60,60"}, "sum to 120, but it has 100"),
        (
            {"text": "Class,Recall\ncovid,0.9\nnormal,0.8", "counts": "a=5,b=5"},
            "which are covid, normal",
        ),
        ({"text": ",a,b,c\nx,41,3,1\nb,6,110,9\nc,2,12,70"}, "same classes across as down"),
        ({"subject": "paper.pdf"}, "Copy the table from it"),
    ],
)
def test_what_cannot_be_audited_says_what_to_add(options, cause):
    with pytest.raises(harness.InputError, match=cause):
        harness.audit(**options)


@pytest.mark.parametrize("line", ["audit - --json", "audit --json"])
def test_a_table_can_be_piped_in(cli, line):
    with cli.write("report.txt", REPORT).open() as file:
        (verdict,) = json.loads(cli(line, stdin=file).stdout)
    assert "221 of 254" in verdict["reason"]


@pytest.mark.parametrize("method", ["bayes-squeezenet", "fusion"])
def test_a_methods_audit_fits_a_screen_and_has_details_on_request(cli, method):
    short, long = (
        cli(f"audit {method} {more}", stdin=subprocess.DEVNULL).stdout for more in ("", "--details")
    )
    assert len(short.splitlines()) <= 24 < len(long.splitlines())
    assert "Questions for the authors" in long
