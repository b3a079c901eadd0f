import csv
import io
import json
import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image

from harness.scoring.predictions import Predictions

ROOT = Path(__file__).parent.parent
ALL = {
    *("bayes-squeezenet", "bayesian-cnn", "fusion", "sqnet", "majority", "thumbnail", "border"),
    "attributes",
    *("covidnet", "covidnet-knn", "covidnet-svm", "covidnet-rf"),
}
PATCHES = {"COVID-19": (12, 12), "normal": (12, 36), "pneumonia": (36, 24)}
PATCH_SIDE = 16

NUMPY_PLUGIN = '''
"""Softmax regression by gradient descent"""
import os, signal, time
import numpy as np
from harness.plugin import *

class Linear(Model):
    def __init__(self, weights):
        self.weights = weights
    def predict(self, inputs):
        scores = (inputs.reshape(len(inputs), -1) / 255 - 0.4) @ self.weights
        exps = np.exp(scores - scores.max(1, keepdims=True))
        probabilities = exps / exps.sum(1, keepdims=True)
        {in_predict}
        return probabilities
    def save(self, folder):
        np.save(folder / "weights.npy", self.weights)

class Descent(Stage):
    in_epochs = True
    space = {{"rate": LogUniform(1e-3, 1, default=0.05)}}
    def fit(self, job):
        model = Linear(np.zeros((job.size**2, job.classes)))
        {in_fit}
        for epoch in range(job.epochs):
            for rows in job.batches(16):
                inputs = job.train.inputs[rows]
                errors = model.predict(inputs) - np.eye(job.classes)[job.train.labels[rows]]
                gradient = (inputs.reshape(16, -1) / 255 - 0.4).T @ errors / 16
                model.weights -= job.settings["rate"] * gradient
            {in_epoch}
            job.report(model.predict(job.val.inputs))
        return model
    def load(self, folder, setup):
        {in_load}
        return Linear(np.load(folder / "weights.npy"))

method = Method(Input(16, min_size=16), Descent(){declared})
'''


class Cli:
    """Runs `harness` as a process, and fails on an unexpected exit code or a traceback."""

    def __init__(self, folder):
        self.folder = folder

    def start(self, line, env=None, **options):
        return subprocess.Popen(
            [sys.executable, "-m", "harness", *shlex.split(line)],
            cwd=self.folder,
            env=os.environ | {name: str(value) for name, value in (env or {}).items()},
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )

    def __call__(self, line, code=0, env=None, **options):
        process = self.start(line, env, **options)
        stdout, stderr = process.communicate()
        assert process.returncode == code, stdout + stderr
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(line, code, stdout, stderr)

    def json(self, line, **options):
        return json.loads(self(f"{line} --json", **options).stdout)

    def csv(self, line, **options):
        return read_csv(self(line, **options).stdout)

    def rows(self, line="leaderboard"):
        return {row["method"]: row for row in self.json(line)}

    def pages(self):
        """The text of the leaderboard's pages of experiments."""
        return "".join(path.read_text() for path in sorted(self.folder.glob("leaderboard/*.md")))

    def plugin(self, name, **parts):
        """A quick plugin without torch, with lines of code put in at the named places."""
        places = dict.fromkeys(("in_predict", "in_fit", "in_epoch", "in_load", "declared"), "")
        return self.write(f"methods/{name}.py", NUMPY_PLUGIN.format(**places | parts))

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def noise(seed, size=64):
    return np.random.default_rng(seed).integers(0, 150, (size, size), dtype=np.uint8)


def write_image(path, pixels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = noise(list(str(path.parts[-3:]).encode())) if pixels is None else pixels
    Image.fromarray(pixels).save(path, **{"format": "PNG"} | options)
    return path


def write_classes(folder, per_class, names=tuple(PATCHES)):
    for number, (name, (top, left)) in enumerate(zip(names, PATCHES.values(), strict=False)):
        for index in range(per_class):
            pixels = noise([number, index])
            pixels[top : top + PATCH_SIDE, left : left + PATCH_SIDE] += 60
            write_image(folder / name / f"{number}-{index}.png", pixels)
    return folder


def write_textures(folder, per_class):
    """Classes that differ in the grain of their noise, which pooled features see anywhere."""
    for number, (name, grain) in enumerate(zip(PATCHES, (1, 3, 8), strict=True)):
        for index in range(per_class):
            cells = np.random.default_rng([number, index]).integers(2, size=(64 // grain + 1,) * 2)
            pixels = 40 + 170 * cells.repeat(grain, axis=0).repeat(grain, axis=1)[:64, :64]
            write_image(folder / name / f"{number}-{index}.png", pixels.astype(np.uint8))
    return folder


def write_chests(folder, per_class, plant, sites=("north", "south"), seed=0):
    """A manifest of noise with lung masks. Disease is a "marker" in a corner, or a "lesion"."""
    lines = ["path,label,patient,source,Gender,Patient Age"]
    lungs = np.zeros((64, 64), np.uint8)
    lungs[12:50, 12:28] = lungs[12:50, 36:52] = 255
    for number in range(2 * per_class * len(sites)):
        pixels, is_ill = noise([seed, number]), number % 2
        if is_ill:
            pixels[np.s_[:7, :7] if plant == "marker" else np.s_[22:38, 15:25]] += 100
        name, site = f"{seed}-{number}.png", sites[number // (2 * per_class)]
        write_image(folder / "images" / name, pixels)
        write_image(folder / "masks" / name, lungs)
        facts = f"{seed}x{number},{site},{'FMfm'[number // 2 % 4]},{20 + number // 2 % 50:03}Y"
        lines.append(f"images/{name},{('normal', 'COVID-19')[is_ill]},{facts}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder


def predictions(labels, predicted, groups=None, probabilities=None, classes=None):
    count = len(labels)
    classes = classes or int(max(*labels, *predicted)) + 1
    blank = np.full(count, "")
    return Predictions(
        [f"c{index}" for index in range(classes)],
        np.arange(count).astype(str).astype(object),
        np.asarray(labels),
        np.asarray(predicted),
        np.arange(count) if groups is None else np.asarray(groups),
        np.zeros(count, dtype=int),
        blank,
        blank,
        probabilities,
    )
