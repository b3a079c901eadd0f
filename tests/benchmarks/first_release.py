"""A script for the first release's code: its command line, on the parts that a JSON file gives.

Groups have grown since, so it would otherwise validate on other images than today's code. With the
images in today's order, it also draws the same batches, and both sides share that luck.
"""

import json
import sys
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    from harness.cli import main
    from harness.data.split import Labelled

    part_of = json.loads(Path(sys.argv.pop(1)).read_text())

    def deal(data, rows, shares, seed):
        row_of = {data.dataset.samples[row].path: row for row in rows}
        rows, parts = np.array([row_of[path] for path in part_of]), np.array([*part_of.values()])
        return [rows[parts == part] for part in ("train", "val", "test")]

    Labelled.deal = deal
    main()
