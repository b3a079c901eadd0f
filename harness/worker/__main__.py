"""A worker: it answers the calls on its standard input, until that ends."""

import os
import pickle
import queue
import sys
import threading
import traceback
from importlib import import_module
from typing import Any, NoReturn

from harness.errors import InputError
from harness.worker import session


def serve() -> NoReturn:
    # Plugins may print and read, so the two streams move out of their reach.
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    pending: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                pending.put(pickle.load(calls))
        finally:  # The coordinator is gone, even if it was killed in the middle of a job.
            os.killpg(0, 9)

    def send(kind: str, payload: object) -> None:
        answers.write(pickle.dumps((kind, payload)))
        answers.flush()

    threading.Thread(target=listen, daemon=True).start()
    session.report_images = lambda count: send("images", count)
    while True:
        task, arguments = pending.get()
        try:
            module, function = task.split(".")
            send("done", getattr(import_module(f"harness.worker.{module}"), function)(*arguments))
        except InputError as error:
            send("refused", str(error))
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            sys.stdout.flush()
            message = str(error).strip().partition("\n")[0][:300]
            send("failed", f"{type(error).__name__}: {message}".removesuffix(": "))


if __name__ == "__main__":
    serve()
