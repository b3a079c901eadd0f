"""Testing between hospitals, and the folds that a run takes by default."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import harness
from tests.helpers import write_chests, write_classes

SITES = ("north", "south", "east")


def test_no_hospital_or_patient_under_test_is_trained_or_validated_on(cli):
    manifest = write_chests(cli.folder / "set", 8, "lesion", SITES) / "manifest.csv"
    frame = pd.read_csv(manifest)
    frame.loc[16, "patient"] = frame.patient[0]  # Seen at two hospitals.
    frame.loc[1, "source"] = " NORTH"
    frame.loc[[3, 5], "source"] = "clinic"
    frame.loc[7, "source"] = None
    frame.to_csv(manifest, index=False)
    split = pd.DataFrame(harness.split("set", protocol="by-source")).merge(frame, on="path")
    split["source"] = split.source.str.strip().str.lower()
    for _, fold in split.groupby("fold"):
        test, rest = fold[fold.split == "test"], fold[fold.split != "test"]
        assert test.source.nunique() == 1
        assert not {*test.source, *test.patient} & {*rest.source, *rest.patient}
        assert {"clinic"} < set(rest.source)
    assert sorted(split.path[split.split == "test"]) == sorted(frame.path.drop([3, 5, 7]))
    notes = " ".join(harness.run("majority", "set", protocol="by-source").rows[0]["notes"])
    assert "of each class: clinic." in notes
    assert "source is unknown: 1 image." in notes
    assert "tested at another source: 2 images." in notes


@pytest.mark.parametrize(
    ("sources", "cause"),
    [("", "does not say which hospital"), ("label", "normal: 0 COVID-19, 12 normal")],
)
def test_data_that_cannot_be_tested_between_hospitals_says_why(cli, sources, cause):
    manifest = write_chests(cli.folder / "set", 6, "lesion") / "manifest.csv"
    frame = pd.read_csv(manifest)
    frame.assign(source=frame.get(sources)).to_csv(manifest, index=False)
    assert cause in cli("data split set --protocol by-source", code=2).stderr


def test_the_mean_of_the_hospitals_aucs_ranks_and_three_seeds_make_a_claim(cli):
    write_chests(cli.folder / "set", 20, "lesion")
    line = "run --method thumbnail,border --dataset set --protocol by-source --published"
    printed = " ".join(cli(line).stdout.split())
    assert "no method is shown to be better" in printed
    rows = cli.rows()
    assert all(row["level_with_leader"] and row["ranked_by"] == "auc" for row in rows.values())
    file, row = rows["border"]["predictions"], rows["border"]
    areas = {
        name: roc_auc_score(own.label == "normal", own.p_normal)
        for name, own in pd.read_csv(file).groupby("source")
    }
    assert {name: own["auc"] for name, own in row["per_source"].items()} == pytest.approx(areas)
    assert row["auc"] == pytest.approx(np.mean(list(areas.values())))
    pd.read_csv(file)[["path", "p_normal"]].to_csv("bare.csv", index=False)
    for scored in (harness.score(file), harness.score("bare.csv", "set", protocol="by-source")):
        assert scored.overall["auc"] == pytest.approx(row["auc"])
    assert (
        harness.compare("thumbnail", "border").difference.verdict
        == "these two fitted models differ"
    )

    printed = " ".join(cli(f"{line} --seed 0,1,2").stdout.split())
    assert "leads every other row" in printed
    assert "this holds for north and south only" in printed
    assert not cli.rows()["border"]["across_seeds"]["level_with_leader"]
    found = harness.compare("thumbnail", "border", by="sex")
    assert (found.difference.metric, found.difference.verdict) == ("auc", "the methods differ")
    assert harness.compare("thumbnail", "border", metric="accuracy").difference.fits == 3
    assert found.subgroups["female"].n_test == 40
    assert not harness.compare("thumbnail", "border", harness.Which(seed=1)).difference.is_settled
    assert not harness.verify().problems
    assert "AUC across seeds" in harness.report().read_text()


def test_a_rare_class_gets_five_folds_unless_one_split_is_asked_for(cli, patches):
    printed = cli(f"run --method thumbnail --dataset {patches} --published")
    assert printed.stderr.startswith("Estimated time: about")
    assert "--folds 1 gives one split" in printed.stderr
    (five,) = harness.leaderboard()
    assert (five["folds"], five["n_test"]) == (5, 120)
    (one,) = harness.run("thumbnail", patches, folds=1, published=True).rows
    assert (one["n_test"], "--folds 1" in one["command"]) == (24, True)
    assert harness.score("thumbnail").overall.support == 120
    assert harness.run("majority", patches, budget="smoke").rows[0]["folds"] == 1
    assert "fold" not in harness.split(patches)[0]
    for row in (five, one):
        assert harness.score(row["predictions"], patches).overall.support == row["n_test"]
    point = harness.score(five["predictions"], specificity=0.9).operating_point
    assert point == harness.score("thumbnail", specificity=0.9).operating_point
    assert len(point.thresholds) == 5


@pytest.mark.parametrize(("per_class", "folds"), [(4, 1), (249, 5), (250, 1)])
def test_folds_are_the_default_only_under_50_test_groups_and_where_they_can_be_filled(
    cli, per_class, folds
):
    write_classes(cli.folder / "set", per_class, ["a", "b"])
    assert harness.run("majority", "set").rows[0]["folds"] == folds


def test_each_fold_has_its_own_luck(cli, patches):
    cli.plugin("mine", in_fit=f"open({str(cli.folder)!r} + f'/{{job.seed}}.seed', 'w').close()")
    harness.run("mine", patches, budget="smoke", folds=3, seed=[0, 1], published=True)
    seeds = {path.stem for path in cli.folder.glob("*.seed")}
    assert len(seeds) == 6
    assert {"0", "1"} < seeds


def test_a_file_whose_folds_part_a_patient_is_not_scored_as_the_splits(cli):
    tested = pd.DataFrame(harness.split("demo", folds=5)).query("split == 'test'")
    frame = tested[["path", "fold"]].assign(predicted=tested.label)
    frame.assign(fold=frame.fold + 1).to_csv("right.csv", index=False)
    frame.drop(columns="fold").to_csv("unnumbered.csv", index=False)
    frame.assign(fold=np.arange(len(frame)) % 5).to_csv("by-image.csv", index=False)
    for name in ("right.csv", "unnumbered.csv"):
        assert harness.score(name, "demo").overall.support == len(frame)
    with pytest.raises(harness.InputError, match="in different folds"):
        harness.score("by-image.csv", "demo")


def test_only_keeps_the_named_classes_and_its_results_stay_apart(cli, patches):
    for only in ("Covid, Pneumonia", ["pneumonia", "COVID-19"], ["normal", "covid"], None):
        harness.run("majority", patches, only=only, budget="smoke")
    assert len(harness.leaderboard()) == 3
    assert len(harness.score("majority").classes) == 3
    assert harness.score("majority", only="covid,pneumonia").classes == ["COVID-19", "pneumonia"]
    with pytest.raises(harness.InputError, match="--only COVID-19,normal"):
        harness.score("majority", classes=2)
    with pytest.raises(harness.InputError, match="Unknown class 'flu'"):
        harness.split(patches, only="flu,normal")
