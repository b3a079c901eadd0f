"""A worker: it runs the tasks on its standard input, until that ends."""

import os
import pickle
import queue
import sys
import threading
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from harness.common.errors import InputError
from harness.execution import instruments
from harness.execution.file_watcher import FileWatcher
from harness.execution.forking import RETIRED, fork_workers
from harness.execution.task import Reply, Task
from harness.plugin.contract import ContractError


def serve(preloads: Sequence[str]) -> NoReturn:
    watcher = FileWatcher()
    # Plugins may print and read, so the two streams move out of their reach.
    tasks, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if preloads:
        fork_workers(preloads, tasks.fileno())
    pending: queue.SimpleQueue[Task[Any]] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while task := pickle.load(tasks):
                pending.put(task)
            os._exit(RETIRED)
        finally:  # The coordinator is gone, even if it was killed in the middle of a task.
            os.killpg(0, 9)

    def send(kind: str, payload: object) -> None:
        answers.write(pickle.dumps((kind, payload)))
        answers.flush()

    threading.Thread(target=listen, daemon=True).start()
    instruments.report_images = lambda count: send("images", count)
    send("ready", None)
    while True:
        task = pending.get()
        try:
            watcher.begin(task.given_paths())
            send("done", Reply(task.run(), watcher.end()))
        except InputError as error:
            send("refused", str(error))
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            sys.stdout.flush()
            message = str(error).strip().partition("\n")[0][:600]
            kind = "" if isinstance(error, ContractError) else type(error).__name__
            cause = ": ".join(filter(None, [kind, message]))
            send("failed", cause.encode(errors="backslashreplace").decode())


if __name__ == "__main__":
    serve(sys.argv[1:])
