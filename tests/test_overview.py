"""The leaderboard's answers and pages, and the files for a paper."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import harness
from harness.scoring.curves import roc_curves
from harness.views.charts import Axis
from harness.views.text import percent
from tests.helpers import Cli, predictions, read_csv, write_chests

CITATION = """@Article{ourpaper,
  title = {Ours}, author = {Us}, journal = {Here}, year = 2027,
  Keywords = "x-ray; Mine"
}
@misc{unused, title = {Not ours}, keywords = {mine-too}}
"""


@pytest.fixture(scope="module")
def between_hospitals(tmp_path_factory):
    """A method, and controls that see the planted marker as well as it does."""
    cli = Cli(tmp_path_factory.mktemp("hospitals"))
    write_chests(cli.folder / "chests", 15, "marker")
    cli.plugin("mine")
    cli.write("methods/references.bib", CITATION)
    counts = "--seed 0,1,2 --set trials=2 --set head_trials=2 --set epochs=3"
    cli(f"run --method mine,border,majority --dataset chests --protocol by-source {counts}")
    return cli


def answers(cli):
    page = (cli.folder / "leaderboard.md").read_text()
    return [text for _, text in re.findall(r"(?m)^\*\*(.+?)\*\* (.*)", page)]


def test_the_first_page_answers_from_the_results(between_hospitals):
    lead, apart, elsewhere, controls = answers(between_hospitals)
    mean = between_hospitals.rows()["mine"]["across_seeds"]["mean"]
    assert lead == f"mine scores highest, with a mean AUC of {100 * mean:.1f}%."
    assert "cannot be told from border. The other row is behind it" in apart
    assert f"the mean AUC is {100 * mean:.1f}%" in elsewhere
    assert controls.endswith("so this data has a shortcut.")


def test_a_control_that_leads_reaches_all_of_the_margin_and_no_more(cli):
    tables = cli("leaderboard --with-published --format markdown").stdout
    assert "The best control, attributes, reaches all of the leading method's margin" in tables


def test_a_score_at_chance_has_no_minus_sign():
    assert [percent(share) for share in (-1e-4, -1e-3)] == ["0.0", "-0.1"]


def test_the_answer_about_other_hospitals_starts_with_the_pages_own_experiment(cli):
    for name in ("a", "b", "c"):
        write_chests(cli.folder / name, 8, "marker")
    for name in ("a", "c", "b"):
        harness.run("majority", f"./{name}", protocol="by-source")
    assert answers(cli)[2].startswith("Tested at a hospital of b ")


def test_a_gap_says_when_its_interval_leaves_out_the_luck_of_training(cli, patches):
    for seeds, is_left_out in (([0, 1], True), ([2], False)):
        harness.run("majority,attributes", patches, budget="smoke", seed=seeds)
        assert ("leaves out the luck of training" in cli.pages()) == is_left_out


def test_each_table_explains_the_symbols_that_it_shows_and_no_others(between_hospitals):
    tables = re.split(r"(?m)^## ", between_hospitals.pages())[1:]
    assert len(tables) == 1 + 3
    for table in tables:
        cells = "".join(line for line in table.splitlines() if line.startswith("|"))
        for symbol in "≈†":
            assert (symbol in cells) == (f"- {symbol} marks" in table)


def test_pages_follow_the_results_and_leave_the_users_folder_alone(cli, patches):
    notes = cli.write("leaderboard/notes.md", "mine")
    for folds in (1, 2):
        harness.run("majority", patches, folds=folds)
    first = cli.folder / "leaderboard.md"
    assert "That has not been tested" in answers(cli)[2]
    pages = [cli.folder / link for link in re.findall(r"\]\((.+)\)", first.read_text())]
    assert sorted(pages) == sorted(cli.folder.glob("leaderboard-harness/*"))
    assert ["2fold" in page.name for page in pages] == [True, False]

    pages[1].write_text(pages[1].read_text().replace("33.3", "93.3"))
    assert all(pages[1].name in problem for problem in harness.verify().problems)
    assert harness.verify().problems
    shutil.rmtree(next(cli.folder.glob("results/*/*2fold*")))
    assert f"leaderboard-harness/{pages[0].name} has no results" in harness.verify().problems
    harness.leaderboard()
    assert not harness.verify().problems
    assert (pages[0].exists(), notes.read_text()) == (False, "mine")


@pytest.fixture(scope="module")
def exported(between_hospitals):
    printed = between_hospitals("export paper")
    assert "There is no reference for chests." in printed.stderr
    (experiment,) = between_hospitals.folder.glob("paper/chests-*")
    return experiment


def test_the_export_has_the_real_counts_and_versions(exported, between_hospitals):
    text = (exported / "methods.md").read_text()
    for words in (
        "mine [@ourpaper]",
        "60 images",
        "30 test images",
        "3 random seeds",
        "in 2 trials",
    ):
        assert words in text
    assert "Grouped by patient, from the column 'patient'" in text
    assert f"numpy {np.__version__}" in text
    cited = set(re.findall(r"@(\w+)", text))
    assert cited == set(
        re.findall(r"(?m)^@\w+\{(\w+)", (exported.parent / "references.bib").read_text())
    )

    cohort = {line[""]: line for line in read_csv((exported / "cohort.csv").read_text())}
    listed = read_csv((between_hospitals.folder / "chests" / "manifest.csv").read_text())
    women = sum(line["Gender"] in "Ff" for line in listed)
    assert cohort["Sex: female"]["All"].startswith(f"{women} (")
    assert cohort["Source: north"]["normal"] == "15 (50%)"
    ages = [int(line["Patient Age"][:3]) for line in listed]
    assert cohort["Age in years, median (quartiles)"]["All"].startswith(f"{np.median(ages):.0f} (")
    stored = sorted(row["auc"] for row in between_hospitals.json("leaderboard"))
    assert (
        sorted(float(line["auc"]) for line in read_csv((exported / "results.csv").read_text()))
        == stored
    )


def test_the_exported_figures_are_vectors_and_the_paper_has_all_its_parts(exported):
    assert ElementTree.parse(exported / "curves-mine.svg").find(".//{*}image") is None
    assert b"/Type3" not in (exported / "scores.pdf").read_bytes()
    parts = re.findall(
        r"\\(?:input|includegraphics\[.*?\])\{(.+?)\}", (exported.parent / "paper.tex").read_text()
    )
    assert sorted(parts) == sorted(
        f"{exported.name}/{path.stem}"
        for path in exported.iterdir()
        if path.suffix in (".tex", ".pdf")
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_exported_paper_compiles(exported):
    latex = "pdflatex -halt-on-error -interaction=nonstopmode paper"
    for line in (latex, "bibtex paper", latex, latex):
        subprocess.run(line.split(), cwd=exported.parent, check=True, capture_output=True)
    assert "undefined" not in (exported.parent / "paper.log").read_text("latin-1")


def test_an_export_overwrites_nothing_and_names_what_it_cannot_find(exported, between_hospitals):
    for line, cause in (
        ("paper", "may hold your edits"),
        ("other --method mien", "mine"),
        ("other --dataset covidx", "chests"),
    ):
        assert cause in between_hospitals(f"export {line}", code=2).stderr
    assert not (between_hospitals.folder / "other").exists()


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 8)), max_size=30))
def test_the_area_under_a_drawn_curve_is_the_auc(cases):
    labels, levels = np.array([(0, 3), (1, 3), *cases]).T
    probabilities = np.column_stack([levels, 8 - levels]) / 8
    ((false, true),) = roc_curves(predictions(labels, labels, probabilities=probabilities)).values()
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(labels == 0, levels))


@given(st.lists(st.floats(1e-6, 1e4), min_size=1), st.sampled_from([Axis.linear, Axis.log]))
def test_an_axis_holds_its_values_with_few_ticks(values, make):
    axis = make("", values)
    assert 2 <= len(axis.ticks) <= 7
    assert all(0 <= axis.share(value) <= 1 for value in values)
