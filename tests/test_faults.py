import os
import random
import resource
import signal
import subprocess
import time

import psutil
import pytest

import harness
from harness.results import store

KILLS = 20


def outcome(out):
    """The trials and the predictions of the one result in `out`."""
    (stored,), damaged = store.load_all(out / "results")
    assert not damaged
    trials = [
        (t.settings, t.losses, t.status)
        for fold in stored.result.folds
        for t in fold.stages[0].trials
    ]
    return trials, stored.contents


def workers_in(folder):
    found = psutil.process_iter(["cmdline", "cwd"])
    return [
        p
        for p in found
        if "harness.execution.worker" in (p.info["cmdline"] or []) and p.info["cwd"] == str(folder)
    ]


def assert_no_worker_is_left(folder):
    psutil.wait_procs(workers_in(folder), timeout=5)
    assert not workers_in(folder)


def test_kills_at_20_moments_lose_only_the_trial_in_progress(cli, patches):
    cli.plugin(
        "slow", in_fit="print(file=open(os.environ['FITS'], 'a'))", in_epoch="time.sleep(0.05)"
    )

    def start(name):
        line = (
            f"run --method slow --dataset {patches} --set trials=12 --set images_per_epoch=64 "
            f"--folds 2 --out {name}"
        )
        return cli.start(
            line, env={"HARNESS_CACHE": cli.folder / f"{name}-cache", "FITS": f"{name}.fits"}
        )

    def fits(name):
        return len((cli.folder / f"{name}.fits").read_text())

    began = time.monotonic()
    start("whole").communicate()
    seconds, moments, kills, lineage = time.monotonic() - began, random.Random(0), 0, 0
    while kills < KILLS:
        name, before = f"broken{lineage}", kills
        while True:
            process = start(name)
            try:
                process.wait(moments.uniform(0.05, 0.7) * seconds if kills < KILLS else None)
            except subprocess.TimeoutExpired:
                process.send_signal(moments.choice([signal.SIGKILL, signal.SIGINT]))
                kills += 1
            printed = process.communicate(timeout=10)
            assert_no_worker_is_left(cli.folder)
            if process.returncode == 0:
                break
            assert process.returncode in (130, -signal.SIGKILL, -signal.SIGINT), printed
        assert outcome(cli.folder / name) == outcome(cli.folder / "whole")
        assert fits(name) <= fits("whole") + kills - before
        assert not harness.verify(name).problems
        lineage += 1


def test_a_torch_search_resumes_to_the_same_predictions(cli, patches):
    cli("new mine")
    line = f"run --method mine --dataset {patches} --budget smoke --set trials=5 --device cpu"
    cli(f"{line} --out whole")
    fresh = {"HARNESS_CACHE": cli.folder / "cache"}
    with cli.start(f"{line} --out broken", env=fresh) as process:
        next(text for text in process.stderr if "trial 3/5" in text)
        process.kill()
    assert_no_worker_is_left(cli.folder)
    assert "trial 2/5" not in cli(f"{line} --out broken", env=fresh).stderr
    assert outcome(cli.folder / "broken") == outcome(cli.folder / "whole")


FAILURES = {
    "raises": ("in_fit", "raise RuntimeError('no luck')", "RuntimeError: no luck"),
    "segfaults": ("in_fit", "import ctypes; ctypes.string_at(0)", "SIGSEGV"),
    "is-killed": ("in_fit", "os.kill(os.getpid(), signal.SIGKILL)", "out of memory"),
    "is-greedy": ("in_fit", "np.empty(2**57, np.uint8)", "MemoryError"),
    "exits": ("in_fit", "raise SystemExit(0)", "SystemExit"),
    "returns-nan": ("in_predict", "probabilities *= np.nan", "NaN"),
    "hangs": ("in_fit", "time.sleep(600)", "timed out after 4 s"),
}


def test_a_failing_method_costs_only_its_own_row(cli, patches):
    for name, (place, code, _) in FAILURES.items():
        cli.plugin(name, **{place: f"if not os.path.exists('mended'): {code}"})
    cli.plugin("good", in_fit="print('a plugin may print')")
    line = f"run --method {','.join(FAILURES)},good --dataset {patches} --budget smoke --timeout 4"
    table, rows = cli(line, code=1).stdout, cli.rows()
    for name, (_, _, cause) in FAILURES.items():
        assert cause in rows[name]["error"]
        assert cause in table
        assert "accuracy" not in rows[name]
    assert rows["good"]["accuracy"] > 0.9
    for name in ("raises", "segfaults"):
        assert f"{name}.py" in next(cli.folder.glob(f"logs/*/*/{name}.*")).read_text()
    assert_no_worker_is_left(cli.folder)

    (cli.folder / "mended").touch()
    retried = cli(line).stderr
    assert "good trial" not in retried
    assert all("error" not in row for row in cli.json("leaderboard"))


@pytest.mark.parametrize("fault", ["raises", "segfaults", "is-killed", "is-greedy"])
def test_a_failed_trial_costs_only_that_trial(cli, patches, fault):
    _, code, cause = FAILURES[fault]
    cli.plugin("mine", in_fit=f"if job.settings['rate'] == 0.05: {code}")
    printed = cli(f"run --method mine --dataset {patches} --budget smoke --set trials=3")
    assert "mine trial 1/3 failed" in printed.stderr
    assert "since 1 failed" in printed.stdout
    assert cause in next(cli.folder.glob("logs/*/*/mine.trials.log")).read_text()
    (stored,) = store.load_all(cli.folder / "results")[0]
    (stage,) = stored.result.folds[0].stages
    assert [trial.status for trial in stage.trials] == ["failed", "complete", "complete"]
    assert cause in stage.trials[0].error
    assert stage.settings["rate"] != 0.05


BAD_DECLARATIONS = {
    "composed": (
        ", augmentation=__import__('argparse').Namespace()",
        "must be an Augmentation or a transform",
    ),
    "papered": (", paper={'repeats': 5}", "must be a PaperProtocol"),
    "levelless": (", augmentation=Augmentation(zoom=())", "at least one level"),
    "wordy": (", augmentation=Augmentation(zoom=('big',))", "Expected `float`"),
    "listed": (")\nDescent.space = {'rate': [0.1, 0.2]}\nint(", "the setting 'rate' must be"),
    "tupled": (")\nDescent.space = {'rate': Choice([(1, 2)])}\nint(", "ValidationError"),
    "sizeless": (")\nmethod.input.__dict__['size'] = 0\nint(", "Input's size is 0"),
    "garbled": (")\nraise ValueError('\\udc80')\nint(", "udc80"),
}


def test_a_bad_declaration_costs_only_its_own_row(cli, patches):
    for name, (declared, _) in BAD_DECLARATIONS.items():
        cli.plugin(name, declared=declared)
    cli.plugin("good", in_fit="model.parameters = np.int64(7)")
    cli(
        f"run --method {','.join(BAD_DECLARATIONS)},good --dataset {patches} --budget smoke", code=1
    )
    rows = cli.rows()
    assert all(cause in rows[name]["error"] for name, (_, cause) in BAD_DECLARATIONS.items())
    assert rows["good"]["parameters"] == 7


def test_a_papers_steps_that_cannot_split_cost_only_their_own_row(cli, patches):
    cli.plugin("good", declared=", paper=PaperProtocol()")
    cli.plugin("listed", declared=", paper=PaperProtocol(official_test=True)")
    cli.plugin("empty", declared=", paper=PaperProtocol(repeats=(Repeat((1, 0, 0)),))")
    outcome = harness.run("listed,empty,good", patches, budget="smoke", protocol="paper")
    assert {row["method"]: "error" in row for row in outcome.rows} == {
        "listed": True,
        "empty": True,
        "good": False,
    }


def test_damaged_cache_files_never_give_a_wrong_number(cli, patches, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(cli.folder / "cache"))
    cli.plugin("mine")
    harness.run("mine", patches, budget="smoke", out="before")
    for number, path in enumerate(
        p for p in sorted((cli.folder / "cache").rglob("*")) if p.is_file()
    ):
        if (content := bytearray(path.read_bytes())) and path.name != "seal.json":
            content[-1] ^= 1
            path.write_bytes(content if number % 2 else content[: len(content) // 2])
    harness.run("mine", patches, budget="smoke", out="after")
    assert outcome(cli.folder / "after") == outcome(cli.folder / "before")


@pytest.mark.parametrize("suffix", [".json", ".csv"])
def test_a_damaged_result_is_named_and_made_again(cli, patches, suffix):
    (row,) = harness.run("thumbnail", patches, budget="smoke").rows
    path = (cli.folder / row["predictions"]).with_suffix(suffix)
    path.write_bytes(path.read_bytes()[:-70])
    printed = cli("leaderboard --json", code=1)
    assert printed.stdout.strip() == "[]"
    assert "thumbnail.json" in printed.stderr
    assert harness.run("thumbnail", patches, budget="smoke").rows == [row]


@pytest.mark.parametrize("room", [300, 2500, 7000, 100_000])
def test_a_full_disk_is_an_error_and_the_next_run_is_right(cli, patches, room):
    """No file may grow past `room`, which fails a write just as a full disk does."""
    cli.plugin("mine")
    line, fresh = (
        f"run --method mine --dataset {patches} --budget smoke",
        {"HARNESS_CACHE": cli.folder / "cache"},
    )
    printed = cli(
        f"{line} --out full",
        code=1,
        env=fresh,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert "File too large" in printed.stderr
    assert not [row for row in harness.leaderboard("full") if "error" not in row]
    cli(f"{line} --out full", env=fresh)
    harness.run("mine", patches, budget="smoke", out="roomy")
    assert outcome(cli.folder / "full") == outcome(cli.folder / "roomy")


def test_two_runs_share_one_folder_and_one_cache(cli, patches):
    for name in ("one", "both", "other"):
        cli.plugin(name, in_fit=f"print(file=open('{name}.fits', 'a')); time.sleep(0.2)")
    fresh = {"HARNESS_CACHE": cli.folder / "cache"}
    runs = [
        cli.start(f"run --method both,{own} --dataset {patches} --budget smoke", env=fresh)
        for own in ("one", "other")
    ]
    assert [(run.communicate(), run.returncode)[1] for run in runs] == [0, 0]
    assert not harness.verify().problems
    assert set(cli.rows()) == {"one", "both", "other"}
    assert (cli.folder / "both.fits").read_text() == (cli.folder / "one.fits").read_text()


def test_the_cache_shows_its_size_and_prunes_only_its_own_old_entries(cli, patches, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(cli.folder / "cache"))
    harness.run("majority", patches)
    precious = cli.write("cache/models/mine.txt", "not the cache's")
    assert "pixels" in cli("cache").stdout
    for entry in (cli.folder / "cache" / "pixels").iterdir():
        os.utime(entry, (0, 0))
    left = cli("cache --prune").stdout
    assert "pixels" not in left
    assert "models" in left
    cli("cache --prune --unused-for 0")
    assert (harness.cache_usage(), precious.exists()) == ({}, True)
    image = next(patches.rglob("*.png"))
    assert "--refit" in cli(f"predict majority {image}", code=2).stderr
    harness.run("majority", patches, refit=True)
    assert len(harness.predict("majority", [image])) == 1
