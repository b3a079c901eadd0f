import json
import shutil

import numpy as np
import pytest

import harness
from harness.experiment.planner import describe_all
from harness.experiment.stage_budget import resolution, stage_budget
from harness.plugin.discovery import select
from tests.helpers import ALL, Cli, read_csv, write_classes


def predictions_of(cli, row):
    return read_csv((cli.folder / row["predictions"]).read_text())


def test_the_demo_prints_its_plan_its_progress_and_its_table(demo_run):
    printed, page = demo_run.printed, (demo_run.folder / "leaderboard.md").read_text()
    assert printed.stderr.startswith("Estimated time: about ")
    assert "\nPlan: demo" in printed.stderr
    assert " left]" in printed.stderr
    for text in (printed.stdout, page):
        assert "synthetic, no pretrained weights" in text
        assert all(name in text for name in ALL)
    assert max(line.count(" | ") + 1 for line in page.splitlines()) == 9


def test_rows_hold_what_other_tools_script_against(demo_run):
    rows = demo_run.rows()
    assert set(rows) == ALL
    for row in rows.values():
        assert (row["dataset"], row["protocol"], row["budget"], row["classes"]) == (
            "demo",
            "strict",
            "smoke",
            3,
        )
        assert row["train_images_per_second"] > 0
        lines = predictions_of(demo_run, row)
        assert len(lines) == row["n_test"]
        assert np.mean([line["label"] == line["predicted"] for line in lines]) == pytest.approx(
            row["accuracy"]
        )
        for line in lines:
            probabilities = {
                name[2:]: float(p) for name, p in line.items() if name.startswith("p_")
            }
            assert line["predicted"] == max(probabilities, key=probabilities.get)
            assert sum(probabilities.values()) == pytest.approx(1, abs=1e-4)


def test_a_second_identical_run_trains_nothing(demo_run):
    files = {path: path.stat().st_mtime_ns for path in demo_run.folder.glob("results/*/*/*")}
    again = demo_run("run --method all --dataset demo --budget smoke")
    assert again.stderr.count("none: the result is stored") == len(ALL)
    assert again.stdout == demo_run.printed.stdout
    assert files == {path: path.stat().st_mtime_ns for path in files}


def test_another_order_and_folder_reuse_every_fit(demo_run, cli):
    assert (
        "validation loss"
        not in cli("run --method sqnet,covidnet-svm --dataset demo --budget smoke").stderr
    )
    assert all(
        predictions_of(cli, row) == predictions_of(demo_run, demo_run.rows()[name])
        for name, row in cli.rows().items()
    )


def test_covidnet_is_trained_once_and_charged_to_each_of_its_rows(demo_run):
    assert demo_run.printed.stderr.count("covidnet fit:") == 1
    rows = demo_run.rows()
    assert all(
        rows[f"covidnet-{head}"]["fit_seconds"] > rows["covidnet"]["fit_seconds"]
        for head in ("knn", "svm", "rf")
    )


def test_the_same_seed_gives_the_same_predictions_on_a_cpu(demo_run, cli):
    fresh = {"HARNESS_CACHE": cli.folder / "cache"}
    printed = cli(
        "run --method sqnet,bayesian-cnn,covidnet-rf --dataset demo --budget smoke --device cpu",
        env=fresh,
    )
    assert "validation loss" in printed.stderr
    first = demo_run.rows()
    if "thread" not in first["sqnet"]["device"]:
        pytest.skip("the demo ran on a GPU")
    assert all(
        predictions_of(cli, row) == predictions_of(demo_run, first[name])
        for name, row in cli.rows().items()
    )


def test_smoke_on_covidx_scores_every_row_on_the_same_images(real_data, real_weights, cli):
    cli("run --method all --dataset covidx --budget smoke")
    expected = sorted(
        (row["path"], row["label"])
        for row in cli.csv("data split covidx")
        if row["split"] == "test"
    )
    rows = cli.rows()
    assert set(rows) == ALL
    for row in rows.values():
        assert [(line["path"], line["label"]) for line in predictions_of(cli, row)] == expected
        assert row["pretrained"]
    assert rows["fusion"]["validation_balanced_accuracy"] > 0.6


def test_the_bayesian_cnn_runs_on_tensorflow_as_a_row_of_its_own(cli, textures):
    line = (
        f"run --method bayesian-cnn --dataset {textures} --budget smoke --published --set "
        "batch_size=16 --set epochs=6"
    )
    for backend in ("tensorflow", "torch"):
        cli(line, env={"KERAS_BACKEND": backend})
    rows = cli.json("leaderboard")
    assert {row["backend"] for row in rows} == {"tensorflow", "torch"}
    assert all(row["accuracy"] > 0.8 for row in rows)


SPY = '''
import gc, json, pathlib, types
import numpy as np
from harness.plugin import *

def reachable(root):
    """Every array, path and text that the arguments lead to, through attributes and closures."""
    seen, pending = {}, [root]
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, (type, types.ModuleType)):
            continue
        seen[id(item)] = item
        if isinstance(item, types.FunctionType):
            pending += [cell.cell_contents for cell in item.__closure__ or ()]
        elif isinstance(item, np.ndarray):
            pending += [item.base, getattr(item, "filename", None)]
        elif isinstance(item, memoryview):
            pending.append(item.obj)
        else:
            pending += gc.get_referents(item)
    return list(seen.values())

def note(name, root, **more):
    found = reachable(root)
    arrays = [item for item in found if isinstance(item, np.ndarray)]
    sizes = [a.size // 256 if a.dtype == np.uint8 else len(a) for a in arrays if a.ndim]
    sizes += [len(item) // 256 for item in found if type(item).__name__ == "mmap"]
    sizes += [len(item) for item in found if isinstance(item, (list, tuple)) and len(item) > 5]
    texts = [str(item) for item in found if isinstance(item, (str, pathlib.PurePath))]
    with open("spy.jsonl", "a") as file:
        print(json.dumps({"call": name, "sizes": sizes, "texts": texts, **more}), file=file)

class Seen(Model):
    def predict(self, inputs):
        corners = ((3, 3), (3, 9), (9, 6))
        places = [inputs[:, top : top + 4, left : left + 4].mean((1, 2)) for top, left in corners]
        note("predict", inputs, count=len(inputs), classes=np.argmax(places, axis=0).tolist())
        return np.full((len(inputs), 3), 1 / 3)
    def save(self, folder):
        pass

class Spy(Stage):
    def fit(self, job):
        note("fit", job, count=0)
        return Seen()
    def load(self, folder, setup):
        return Seen()

method = Method(Input(16, min_size=16), Spy())
'''


def test_a_plugin_cannot_find_test_labels_through_its_arguments(cli, patches):
    cli.write("methods/spy.py", SPY)
    cli(f"run --method spy --dataset {patches} --folds 1")
    calls = [json.loads(line) for line in (cli.folder / "spy.jsonl").read_text().splitlines()]
    train, val, test = 84, 12, 24
    assert calls[0]["call"] == "fit"
    assert set(calls[0]["sizes"]) == {train, val}
    assert not any(
        ".png" in text or ".npy" in text or "patches" in text
        for call in calls
        for text in call["texts"]
    )
    (tested,) = [call for call in calls if call["count"] == test]
    assert set(tested["sizes"]) == {test}
    assert np.bincount(tested["classes"]).tolist() == [8, 8, 8]
    assert np.count_nonzero(np.diff(tested["classes"])) > 8  # The classes do not come in runs.


def test_with_shuffled_labels_a_method_scores_at_chance(cli):
    paths = sorted(write_classes(cli.folder / "set", 300).rglob("*.png"))
    scores = {}
    for name, order in (
        ("true", np.arange(900)),
        ("shuffled", np.random.default_rng(0).permutation(900)),
    ):
        rows = [
            f"{path.relative_to(cli.folder)},{paths[other].parent.name}"
            for path, other in zip(paths, order, strict=True)
        ]
        cli.write(f"{name}.csv", "\n".join(["path,label", *rows]))
        (row,) = harness.run("thumbnail", f"{name}.csv", folds=5, published=True).rows
        scores[name] = row["balanced_accuracy"]
    assert scores["true"] > 0.95
    assert scores["shuffled"] == pytest.approx(1 / 3, abs=0.05)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--method covidnett --dataset demo", "Did you mean 'covidnet'?"),
        ("--method all --dataset covidxx", "Did you mean 'covidx'?"),
        ("--method all --dataset nowhere/list.csv", "no folder or manifest"),
        ("--method all --dataset demo --budget quik", "Did you mean 'quick'?"),
        ("--method all --dataset demo --device tpu", "--device takes"),
        ("--method all --dataset demo --classes 7", "--classes takes 2, 3 or 4"),
        ("--method all --dataset demo --folds 0", "--folds takes"),
        ("--method border --dataset demo --protocol official", "no test part of its own"),
        ("--method border --dataset demo --protocol paper", "No paper"),
        ("--method border --dataset demo --set inverse_l3=1", "Did you mean 'inverse_l2'?"),
        ("--method border --dataset demo --set inverse_l2=high", "takes a number"),
        ("--method border --dataset demo --set epochs=0", "whole number from 1"),
    ],
)
def test_bad_input_is_named_without_a_traceback(cli, options, words):
    assert words in cli(f"run {options}", code=2).stderr
    assert not (cli.folder / "results").exists()


def test_set_and_published_make_rows_and_tables_of_their_own(cli, patches):
    cli.plugin("mine")
    for options in (
        {},
        {"published": True},
        {"settings": {"rate": 0.2}},
        {"settings": {"epochs": 3}},
    ):
        harness.run("mine,majority", patches, budget="smoke", **options)
    rows = [row for row in harness.leaderboard() if row["method"] == "mine"]
    rates = {row["variant"]: row["settings"]["descent"]["rate"] for row in rows if row["variant"]}
    assert rates == {"published": 0.05, "rate=0.2": 0.2}
    assert [row["search_seconds"] > 0 for row in rows] == [not row["variant"] for row in rows]
    assert "smoke budget with epochs=3" in cli.pages()
    assert any(row["command"].endswith("--budget smoke --set rate=0.2") for row in rows)


@pytest.mark.parametrize(
    ("budget", "size", "trials", "epochs"),
    [("smoke", 128, 2, 2), ("quick", 128, 6, 10), ("standard", 448, 30, 20), ("paper", 448, 0, 5)],
)
def test_each_budget_is_counts(budget, size, trials, epochs):
    method = describe_all(select("covidnet"), "torch")["covidnet"]
    experiment = harness.Experiment.of("covidnet", "demo", budget=budget)
    given = stage_budget(method.stages[0], method.stages[0].space, experiment.counts(), train=4000)
    assert (resolution(method, experiment), given.trials, given.epochs) == (size, trials, epochs)


@pytest.mark.parametrize(("budget", "prunes"), [("standard", True), ("paper", False)])
def test_hopeless_trials_stop_early_except_under_the_paper_budget(cli, patches, budget, prunes):
    cli.plugin("mine")
    harness.run("mine", patches, budget=budget, settings={"trials": 8, "epochs": 3})
    (stage,), _ = harness.trials("mine")
    assert (
        any(trial.status == "pruned" and len(trial.losses) < 3 for trial in stage.trials) == prunes
    )


def test_several_seeds_show_their_spread(cli, patches):
    news = cli(f"run --method border --dataset {patches} --budget smoke --seed 0,1,2").stderr
    assert all(f"border{seed}: saved" in news for seed in ("", " seed 1", " seed 2"))
    assert [row["seed"] for row in cli.json("leaderboard")] == [0, 1, 2]
    assert "across seeds" in cli.pages()


def test_any_change_that_can_alter_a_result_misses_the_cache(cli, patches, monkeypatch):
    shutil.copytree(patches, "set")
    monkeypatch.setenv("PYTHONPATH", str(cli.folder / "lib"))
    cli.write("lib/helper.py", "SCALE = 1")
    cli.plugin("mine", in_fit="import helper")

    def trains(options=""):
        return (
            "validation loss"
            in cli(f"run --method mine --dataset set --budget smoke {options}").stderr
        )

    assert trains()
    assert not trains()
    cli.plugin("mine", in_fit="import helper; pass")
    assert trains()
    cli.write("lib/helper.py", "SCALE = 2")
    assert trains()
    image = next((cli.folder / "set").rglob("*.png"))
    image.write_bytes(image.read_bytes())
    assert not trains()
    shutil.copy(next((patches / "normal").iterdir()), cli.folder / "set" / "normal" / "1-39.png")
    assert trains()
    assert all(
        trains(options) for options in ("--seed 1", "--set rate=0.3", "--set images_per_epoch=64")
    )


def test_list_and_help_import_nothing_heavy(tmp_path):
    for line in ("--help", "list", "list methods --json"):
        imports = Cli(tmp_path)(line, env={"PYTHONPROFILEIMPORTTIME": 1}).stderr
        assert "typer" in imports
        assert not any(f" {name}\n" in imports for name in ("torch", "numpy", "sklearn", "keras"))
    assert {each["name"] for each in Cli(tmp_path).json("list methods") if each["in_all"]} == ALL
