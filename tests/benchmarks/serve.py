"""Sets up one side, then runs it once for each line of input."""

import json
import os
import sys
from importlib import import_module

if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    module, function = sys.argv[1].split(".")
    run = getattr(import_module(f"tests.benchmarks.{module}"), function)(**json.loads(sys.argv[2]))
    print("null", file=answers, flush=True)
    for _ in sys.stdin:
        print(json.dumps(run()), file=answers, flush=True)
