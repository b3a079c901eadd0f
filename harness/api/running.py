"""Running methods."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.api.standings import write_leaderboard
from harness.cache import in_use
from harness.engine.options import RunOptions
from harness.engine.planning import make_plans
from harness.engine.pool import LocalPool, Pool
from harness.engine.progress import Progress
from harness.engine.runner import Runner
from harness.errors import InputError
from harness.machine import find_devices
from harness.registry import select
from harness.results.boards import Board


@dataclass(frozen=True)
class Outcome:
    rows: list[dict[str, Any]]
    """The run's rows, as `leaderboard` gives them."""
    boards: list[Board]
    """The tables that they stand in."""

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [row for row in self.rows if "error" in row]


def run(
    method: str | Sequence[str],
    dataset: str | Path,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Outcome:
    """Search, fit and test each method, and write its result and leaderboard.md.

    The options are the fields of `RunOptions`. A method that fails gives a row with `error`.
    """
    checked, progress = RunOptions(dataset=dataset, **options), progress or Progress()
    plugins, out = select(method), Path(checked.out)
    if out.exists() and not out.is_dir():
        raise InputError(f"--out must be a folder, and {out} is a file.")
    with in_use(), closing(_pool(checked)) as pool:
        plans = make_plans(plugins, checked, pool.hardware(), progress.say)
        (out / "results").mkdir(parents=True, exist_ok=True)
        runner = Runner(pool, progress, out, on_saved=lambda: write_leaderboard(out))
        runner.run(plans)
    results = write_leaderboard(out)
    own = [row for row in results.rows() if row.stored.path in runner.paths]
    boards = [
        b for b in results.boards if any(row.stored.path in runner.paths for row in b.members)
    ]
    return Outcome([row.as_json(out) for row in own], boards)


def _pool(options: RunOptions) -> Pool:
    if options.cluster:
        from harness.engine.cluster import ClusterPool

        return ClusterPool(options.cluster, options.device)
    return LocalPool(find_devices(options.device))
