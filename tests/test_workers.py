"""Each fold has a fresh worker, though the libraries are imported only once."""

import json
import sys
from pathlib import Path

import pytest

import harness
from harness.execution.forking import RETIRED
from tests.test_faults import assert_no_worker_is_left

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")

FIRST_LINES = """
import json, os, subprocess, sys
WAS_PRELOADED = "pandas" in vars(sys)["modules"]
{}
import pandas
"""
WITNESS = """
        pandas.fits_seen = getattr(pandas, "fits_seen", 0) + 1
        facts = dict(pid=os.getpid(), parent=os.getppid(), fits_seen=pandas.fits_seen)
        {}
        print(json.dumps(facts | dict(was_preloaded=WAS_PRELOADED)), file=open("fits", "a"))
"""


@pytest.fixture
def run(cli, patches, monkeypatch):
    """Three folds on one worker. It gives the outcome, and what each fit saw."""
    monkeypatch.setenv("HARNESS_CACHE", str(cli.folder / "cache"))

    def run(before_imports="", in_fit="", **options):
        plugin = cli.plugin("mine", in_fit=WITNESS.format(in_fit))
        plugin.write_text(FIRST_LINES.format(before_imports) + plugin.read_text())
        fits = cli.write("fits", "")
        options |= {"folds": 3, "workers": 1, "device": "cpu", "published": True, "budget": "smoke"}
        outcome = harness.run("mine", patches, **options)
        return outcome, [json.loads(line) for line in fits.read_text().splitlines()]

    return run


def test_folds_share_their_imports_and_nothing_that_a_plugin_changes(run):
    forked, fits = run(out="forked")
    assert len({fit["pid"] for fit in fits}) == 3
    assert len({fit["parent"] for fit in fits}) == 1
    assert [(fit["was_preloaded"], fit["fits_seen"]) for fit in fits] == [(True, 1)] * 3

    plain, fits = run(plain=True, out="plain")
    assert [fit["was_preloaded"] for fit in fits] == [False] * 3
    one = Path("forked", forked.rows[0]["predictions"]).read_bytes()
    assert one == Path("plain", plain.rows[0]["predictions"]).read_bytes()
    peaks = [each.rows[0]["peak_memory_bytes"] for each in (forked, plain)]
    assert peaks[0] == pytest.approx(peaks[1], rel=0.2)


@pytest.mark.parametrize(
    "line", ["os.environ['OMP_NUM_THREADS'] = '1'", "sys.path.insert(0, 'vendor')", "import psutil"]
)
def test_a_plugin_that_may_steer_its_imports_makes_them_itself(run, line):
    _, fits = run(before_imports=line)
    assert [fit["was_preloaded"] for fit in fits] == [False] * 3


def test_a_process_that_a_plugin_starts_ends_with_its_fold(run, cli):
    line = ["sh", "-c", "trap '' TERM; exec sleep 654"]
    found = "[p.info['cmdline'] or [] for p in __import__('psutil').process_iter(['cmdline'])]"
    _, fits = run(in_fit=f"facts['running'] = {found}; subprocess.Popen({line})")
    assert len(fits) == 3
    assert not any(each in fit["running"] for fit in fits for each in (line, ["sleep", "654"]))
    assert_no_worker_is_left(cli.folder)


@pytest.mark.parametrize("code", [0, 3, RETIRED])
def test_an_exit_in_a_later_fold_is_named_with_that_folds_output_alone(run, cli, code):
    fold = "len(open('fits').readlines())"
    outcome, fits = run(in_fit=f"print('output', {fold}, flush=True); {fold} and os._exit({code})")
    assert len(fits) == 1
    assert f"exited with code {code}" in outcome.rows[0]["error"]
    log = next(cli.folder.glob("logs/*/*/mine*")).read_text()
    assert ("output 0" in log, "output 1" in log) == (False, True)
    assert_no_worker_is_left(cli.folder)
