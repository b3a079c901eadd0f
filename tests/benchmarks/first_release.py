"""A script for the first release's code: its command line, on the parts that a CSV file gives.

Groups have grown since, so it would otherwise validate on other images than today's code.
"""

import csv
import sys
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    from harness.cli import main
    from harness.data.split import Labelled

    with Path(sys.argv.pop(1)).open() as file:
        part_of = {line["path"]: line["split"] for line in csv.DictReader(file)}

    def deal(data, rows, shares, seed):
        rows = np.random.default_rng(seed).permutation(rows)
        parts = np.array([part_of[data.dataset.samples[row].path] for row in rows])
        return [rows[parts == part] for part in ("train", "val", "test")]

    Labelled.deal = deal
    main()
