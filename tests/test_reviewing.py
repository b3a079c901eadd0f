"""The commands for reviewers: audit, score, compare and verify."""

import re
import shlex
import shutil

import pytest

import harness
from tests.helpers import ROOT, read_csv, write_classes

TABLE = (
    "model,class,support,accuracy,recall\nNet,COVID,153,,100\nNet,normal,153,,\n"
    "Net,overall,,99.9,\n"
)


def test_a_table_is_held_against_the_card_and_ends_with_questions(cli):
    cli.write("table.csv", TABLE)
    (verdict,) = cli.json("audit table.csv")
    assert (verdict["model"], verdict["verdict"]) == ("Net", "impossible")
    text = " ".join(cli("audit table.csv --dataset covidx --details").stdout.split())
    assert "153 COVID test images, from 76" in text
    assert "children at one hospital" in text
    assert text.endswith("?")
    assert "no patient ids" in cli("audit table.csv --dataset radiography").stdout


def test_an_audit_prints_the_commands_that_complete_it(cli, patches):
    cli.plugin("mine", declared=", paper=PaperProtocol()")
    cli.write(
        "methods/mine.csv",
        "model,class,support,accuracy,method,dataset\nMine,a,5,,,\nMine,b,5,,,\nMine,c,10,,,\nMine,overall,,95,mine,demo",
    )
    harness.run("mine", "demo", budget="smoke")
    *commands, transfer = re.findall(r"(?m)^ +harness (run .*)", cli("audit mine").stdout)
    assert len(commands) == 3
    assert transfer.endswith("--budget smoke --external radiography,hannover")
    for command in commands:
        cli(command)
    harness.run("mine", "demo", budget="smoke", external=[patches])
    text = " ".join(cli("audit mine --details").stdout.split())
    assert "Not run yet" not in text
    for words in (
        "adapted: smoke budget",
        "no evidence against the paper",
        "what the leak adds",
        "margin over it",
        "Recall on patches",
        "synthetic",
    ):
        assert words in text
    harness.run("mine", "demo", budget="paper", protocol="paper", published=True)
    assert "paper (re-run; published)" in cli("audit mine --details").stdout


def test_an_audit_takes_controls_and_transfer_from_other_data_and_names_it(cli, patches, textures):
    cli.plugin("mine", declared=", paper=PaperProtocol()")
    harness.run("mine,border", patches, budget="smoke", external=[textures])
    harness.run("mine", "demo", budget="smoke", protocol="paper")
    text = " ".join(cli("audit mine").stdout.split())
    assert "On demo, our accuracy" in text
    assert re.search(r"border alone has a balanced accuracy of [\d.]+ on patches", text)
    assert "On textures, after training on patches: mean recall" in text
    assert "Not run yet" not in text
    on_demo = cli("audit mine --dataset demo").stdout
    assert "--method mine,attributes,border,thumbnail --dataset demo" in on_demo


def test_a_shortfall_is_also_given_as_the_paper_may_have_counted_accuracy(cli):
    (row,) = [
        row
        for row in cli.json("leaderboard --with-published")
        if (row["method"], row["protocol"]) == ("sqnet", "paper")
    ]
    for option in ("", "--details"):
        text = " ".join(cli(f"audit sqnet {option}").stdout.split())
        assert f"Ours is then {100 * row['mean_class_accuracy']:.1f}%." in text


def test_external_sets_lose_their_duplicates_and_match_classes_by_meaning(cli, patches):
    other = write_classes(cli.folder / "other", 50, ["Covid", "Tuberculosis", "Viral Pneumonia"])
    (row,) = harness.run("thumbnail", patches, budget="smoke", external=[other]).rows
    scores = row["external"]["other"]["per_class"]
    assert {name: each["support"] for name, each in scores.items()} == {
        "COVID-19": 18,
        "pneumonia": 18,
    }
    assert all(each["recall"] > 0.9 for each in scores.values())
    assert harness.run("thumbnail", patches, budget="smoke").rows == [row]


@pytest.fixture
def stored(demo_run, cli):
    shutil.copytree(demo_run.folder / "results", "results")
    return {row["method"]: row for row in harness.leaderboard()}


def test_score_gives_the_leaderboards_numbers(cli, stored):
    row = stored["thumbnail"]
    for options in ("", "--dataset demo"):
        scores = cli.json(f"score {row['predictions']} {options}")
        assert scores == {name: row[name] for name in scores}
    assert "Balanced accuracy" in cli(f"score {row['predictions']}").stdout


@pytest.mark.parametrize(
    "text",
    [
        "label,predicted\nsick,sick\nsick,well\nwell,well\n",
        "Results\ny_true;y_pred\nSick;SICK\nsick;well\n\nwell;Well\n",
        "label,p_sick,p_well\nsick,0.9,0.1\nsick,0.4,0.6\nwell,0.2,0.8\n",
        "y_true,y_pred\n0,0.0\n0,1.0\n1,1.0\n",
        "y_true,y_pred\n0,False\n0,True\n1,True\n",
        "label,predicted\nlung opacity,Lung_Opacity\nlung opacity,Normal\nnormal,healthy\n",
        "y_true,y_pred\n0,0.1\n0,0.6\n1,1\n",
        "label;prob_sick\nsick;0,9\nsick;40%\nwell;0,2\n",
    ],
)
def test_score_takes_labels_or_probabilities(cli, text):
    assert harness.score(cli.write("theirs.csv", text)).confusion == [[1, 1], [0, 1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("label\na\n", "needs a column 'predicted'"),
        ("label,p_a,p_b\na,0.9,0.9\n", "line 2: the probabilities sum to 1.8"),
        ("label,p_a,p_b\na,3.1,-2\n", "not a probability"),
        ("label,predicted\na,b\nb,\n", "line 3: the predicted ''"),
        ("label,predicted\nNA,a\nb,b\n", "line 2: the label 'NA' is no class"),
        ("label,predicted\na,0.3\nb,0.6\n", "Head their column p_a or p_b"),
        ("label,predicted,prob\na,a,0.9\nb,b,0.6\nc,c,0.7\n", "but 3 classes"),
        ("path,label,predicted\n" + "x,a,a\n" * 50 + "y,b,b\n", r"x \(50 times\)"),
        ("label,predicted\nsick,0\nwell,1\n", "share no class"),
    ],
)
def test_bad_predictions_get_their_cause(cli, text, cause):
    with pytest.raises(harness.InputError, match=cause):
        harness.score(cli.write("theirs.csv", text))


@pytest.mark.parametrize(
    "text",
    [
        "label,prob\ncovid,0.9\ncovid,0.4\nnormal,0.2\nnormal,0.45",
        "label,pred,prob\nb,b,0.9\nb,a,0.4\na,a,0.2\na,a,0.45",
        "label,pred,prob\nb,b,0.1\nb,a,0.6\na,a,0.8\na,a,0.55",
        "label,pred,prob\nb,b,0.9\nb,a,0.6\na,a,0.8\na,a,0.55",
    ],
)
def test_one_column_of_probabilities_is_understood(cli, text):
    notes = []
    scores = harness.score(cli.write("theirs.csv", text), say=notes.append)
    assert (scores.overall["auc"], scores.overall["accuracy"]) == (0.75, 0.75)
    assert "read as" in notes[0]


def test_missing_groups_are_no_patient_and_unused_columns_are_named(cli):
    cli.write("theirs.csv", "label,pred,patient,logit\na,a,NA,1\na,b,NA,2\nb,b,7,3\nb,b,7.0,4")
    assert harness.score("theirs.csv").groups == 3
    assert "not used: logit" in cli("score theirs.csv").stderr


def test_score_checks_that_the_test_images_are_covered_exactly(cli):
    rows = harness.split("demo")
    test, train = (
        [f"{r['path']},{r['label']}" for r in rows if r["split"] == part]
        for part in ("test", "train")
    )
    assert (
        harness.score(cli.write("all.csv", "\n".join(["path,predicted", *test])), "demo").overall[
            "accuracy"
        ]
        == 1
    )
    cli.write("odd.csv", "\n".join(["path,predicted", *test[2:], test[-1], train[0]]))
    error = cli("score odd.csv --dataset demo", code=2).stderr
    assert all(
        words in error
        for words in ("2 images missing", "1 image not in the test part", "1 image listed more")
    )


def test_compare_takes_methods_and_files(cli, stored):
    by_name = cli.json("compare thumbnail majority")
    assert by_name["difference"]["value"] == pytest.approx(
        stored["thumbnail"]["balanced_accuracy"] - 1 / 3
    )
    assert by_name["difference"]["interval"][0] > 0
    lines = read_csv((cli.folder / stored["majority"]["predictions"]).read_text())
    rows = [
        f"{line['path']},{line['label'].upper()},{line['predicted']}" for line in reversed(lines)
    ]
    cli.write("theirs.csv", "\n".join(["path,label,predicted", *rows]))
    assert (
        cli.json("compare thumbnail theirs.csv")["difference"]["p_value"]
        == by_name["difference"]["p_value"]
    )
    assert "cannot be told apart" in cli("compare majority theirs.csv").stdout
    cli.write("fewer.csv", "\n".join(["path,label,predicted", *rows[1:]]))
    assert "not tested on the same images" in cli("compare thumbnail fewer.csv", code=2).stderr


@pytest.mark.parametrize(
    ("file", "pattern", "replacement"),
    [
        ("results/*/*/sqnet.json", r'"seconds": ', '"seconds": 1'),
        ("results/*/*/sqnet.csv", r",normal,(normal|COVID-19|pneumonia),", ",pneumonia,pneumonia,"),
        ("results/*/*/sqnet.csv", r"\d\n", "01\n"),
        ("leaderboard.md", r"(\| sqnet[^|]*\| +)\d", r"\g<1>9"),
        ("leaderboard.md", r".*\| sqnet.*\n", ""),
    ],
)
def test_verify_fails_on_any_edit_and_names_the_row(cli, stored, file, pattern, replacement):
    assert not harness.verify().problems
    (path,) = cli.folder.glob(file)
    path.write_text(re.sub(pattern, replacement, path.read_text(), count=1))
    assert "sqnet" in cli("verify", code=1).stdout


def test_verify_fails_on_a_stale_leaderboard(cli, stored):
    (cli.folder / stored["border"]["predictions"]).with_suffix(".json").unlink()
    assert "border" in cli("verify", code=1).stdout
    cli("leaderboard")
    cli("verify")


def test_a_result_records_the_command_that_repeats_it(cli, patches):
    (row,) = harness.run(
        "border", patches, budget="smoke", classes=2, seed=5, settings={"inverse_l2": 3}
    ).rows
    cli(f"{shlex.join(shlex.split(row['command'])[1:])} --out again")
    assert (cli.folder / "again" / row["predictions"]).read_text() == (
        cli.folder / row["predictions"]
    ).read_text()


def test_the_published_results_verify():
    verification = harness.verify(ROOT)
    assert verification.problems == []
    assert verification.rows >= 11
