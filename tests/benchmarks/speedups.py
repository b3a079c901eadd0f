"""What each speed-up gains: the trainer's step with all of them, over its step without that one."""

import time
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from statistics import median
from unittest.mock import patch

import numpy as np

from harness.execution.devices import has_bfloat16
from tests.benchmarks.networks import prepared

TORCH, KERAS = "harness.torchnet.speedups", "harness.kerasnet.speedups"


def gains(settings, **where):
    import torch

    stage, job = prepared(pretrained=False, **where)
    job.settings |= settings
    ways = {
        "everything": nullcontext,
        "pooled block": lambda: patch(
            f"{KERAS if stage.backend else TORCH + '.training'}._as_block", lambda *_: None
        ),
        "depthwise": lambda: patch.dict(f"{TORCH}.training.ROUTES", {torch.conv2d: torch.conv2d}),
        "narrow batch norm": lambda: patch(f"{TORCH}.batch_norm._LEAST_NARROW_PIXELS", np.inf),
        "all together": nullcontext,
    }
    del ways["depthwise" if stage.backend else "narrow batch norm"]
    rows = next(job.batches(job.settings["batch_size"]))

    def measure(precision):
        learners, seconds = {}, defaultdict(list)
        for _ in range(8):  # In turns, so that the machine's moods fall on all alike.
            for name, without in ways.items():
                with without():
                    if name not in learners:
                        own = replace(job, precision=precision, plain=name == "all together")
                        learners[name] = stage.learner(own)
                    began = time.perf_counter()
                    learners[name].step(rows)
                    seconds[name].append(time.perf_counter() - began)
        ours = median(seconds.pop("everything")[1:])
        return {name: median(each[1:]) / ours for name, each in seconds.items()}

    precisions = ["float32", "bfloat16"] if has_bfloat16("cpu") else ["float32"]
    return lambda: {precision: measure(precision) for precision in precisions}
