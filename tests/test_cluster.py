"""A real Dask scheduler and two workers, on the loopback address."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from harness.execution.pool import LocalPool
from harness.execution.process import Share, _environment
from harness.execution.task import Call
from harness.experiment.tasks.describe import Describe
from harness.plugin.discovery import select
from tests.test_faults import assert_no_worker_is_left, outcome, workers_in


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch):
    """Its address and its workers."""
    folder = tmp_path_factory.mktemp("cluster")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("HARNESS_CACHE", str(folder / "cache"))

    def dask(*words):
        line = [
            sys.executable,
            "-m",
            "dask",
            *words,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            "scheduler.json",
        ]
        return subprocess.Popen(line, cwd=folder, stderr=subprocess.DEVNULL)

    processes = [
        dask("scheduler", "--port", "0"),
        *(dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)),
    ]
    try:
        from distributed import Client

        with Client(scheduler_file=str(folder / "scheduler.json"), timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads((folder / "scheduler.json").read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_predictions_though_a_worker_is_killed(cli, patches, cluster):
    address, workers = cluster
    cli("new mine")
    plugin, helper = cli.folder / "methods/mine.py", cli.write("methods/_util.py", "SIZE = 224")
    plugin.write_text(f"from _util import SIZE\n{plugin.read_text().replace('224', 'SIZE')}")
    line = (
        f"run --method mine --dataset {patches} --budget smoke --set trials=6 --trial-batch 2 "
        "--folds 2 --device cpu"
    )
    cli(f"{line} --out local", env={"HARNESS_CACHE": cli.folder / "cache"})

    with cli.start(f"{line} --out remote --cluster {address}") as process:
        next(text for text in process.stderr if "trial 2/6" in text)
        assert all(psutil.Process(worker.pid).children() for worker in workers)
        helper.unlink()  # From here on, a new worker process has only what it is sent.
        workers[0].kill()
        printed = process.communicate()
    assert process.returncode == 0, printed
    assert outcome(cli.folder / "remote") == outcome(cli.folder / "local")
    assert cli.rows("leaderboard --out remote")["mine"]["device"].endswith("1 thread")
    assert_no_worker_is_left(cli.folder)

    cli.plugin("broken", in_fit="raise ValueError('far away')")
    assert (
        "far away"
        in cli(f"run --method broken --dataset {patches} --cluster {address}", code=1).stdout
    )


def test_a_pool_runs_one_job_on_each_device_at_once(cli):
    cli.write(
        "methods/slow.py",
        "import time\nfrom harness.plugin import Method\ntime.sleep(1)\nmethod = Method(1, 2)",
    )
    (plugin,), most, done = select("slow"), [], threading.Event()

    def describe(number):
        with pytest.raises(Exception, match="instance of a stage"):
            pool.run(Call(Describe(plugin, ""), str(number), "torch"))

    def watch():
        while not done.is_set():
            most.append(len(workers_in(cli.folder)))
            time.sleep(0.05)

    with closing(LocalPool(["cpu", "cpu"])) as pool, ThreadPoolExecutor(5) as threads:
        threads.submit(watch)
        try:
            list(threads.map(describe, range(4)))
        finally:
            done.set()
    assert max(most) == 2


def test_each_worker_sees_only_its_own_gpu(monkeypatch):
    monkeypatch.setattr("harness.execution.process.describe_device", str)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    assert [
        _environment(Share(d), "torch")["CUDA_VISIBLE_DEVICES"] for d in ("cuda:0", "cuda:1", "cpu")
    ] == ["4", "6", ""]
