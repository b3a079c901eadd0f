"""Each side of a comparison is set up in a process of its own, and timed from here."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from statistics import geometric_mean

import pytest
from tabulate import tabulate

from tests.helpers import ROOT

MEASURED = defaultdict(dict)
"""By work and case: each side's seconds."""
FACTS = []


@pytest.fixture(scope="session")
def smallest(request):
    return request.config.getoption("--smallest")


@pytest.fixture
def measure(benchmark, smallest, real_data, real_weights, tmp_path):
    """Time `module.function(**arguments)()`, and return what that last gave."""

    def measure(work, case, side, function, rounds=3, env=None, **arguments):
        line = [sys.executable, "-m", "tests.benchmarks.serve", function, json.dumps(arguments)]
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        variables = os.environ | {"PYTHONPATH": path, "TF_CPP_MIN_LOG_LEVEL": "3"} | (env or {})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(line, cwd=tmp_path, env=variables, **pipes) as process:

            def answer():
                reply = process.stdout.readline()
                assert reply, f"{function} ended with {process.wait()}"
                return json.loads(reply)

            def once():
                print(file=process.stdin, flush=True)
                return answer()

            answer()
            benchmark.group = f"{work}: {case}"
            result = benchmark.pedantic(once, rounds=1 if smallest else rounds)
        if not smallest:
            MEASURED[work, case][side] = benchmark.stats.stats.median
        return result

    return measure


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("--smallest"):  # It only shows that the benchmarks still run.
        return
    rows, ratios = [], defaultdict(list)
    for (work, case), sides in MEASURED.items():
        for ours in (side for side in sides if side.startswith("ours")):
            for peer in (side for side in sides if not side.startswith("ours")):
                ratios[work, ours, peer].append(sides[peer] / sides[ours])
                rows.append(
                    [work, case, ours, sides[ours], peer, sides[peer], sides[peer] / sides[ours]]
                )
            if len(sides) == 1:
                rows.append([work, case, ours, sides[ours]])
    rows += [
        [w, "geometric mean", o, None, p, None, geometric_mean(r)]
        for (w, o, p), r in ratios.items()
        if len(r) > 1
    ]
    headers = ["Work", "Case", "Ours", "Seconds", "Peer", "Seconds", "Ratio"]
    terminalreporter.write_line(
        "\n".join([tabulate(sorted(rows, key=lambda r: r[0]), headers, floatfmt=".3g"), *FACTS])
    )
