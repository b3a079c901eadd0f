"""Chest-like phantoms with patients, a few duplicates and a planted shortcut."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from harness.common.class_names import BACTERIAL, COVID, VIRAL
from harness.data.cards import Phantoms
from harness.storage.csv_files import write_table

Floats = NDArray[np.float64]

DUPLICATES = 6
_FROM_FRAMING_SITE = {COVID: 0.9}
"""The shortcut: one site frames its images, and it supplies most of one class and 10% of others."""


def write_phantoms(folder: Path, layout: Phantoms) -> None:
    """Write images and a manifest."""
    rng = np.random.default_rng(layout.seed)
    (folder / "images").mkdir()
    rows: list[tuple[str, str, str, str]] = []

    def save(image: Image.Image, label: str, patient: str, site: str) -> None:
        rows.append((f"images/{len(rows):05}.png", label, patient, site))
        image.save(folder / rows[-1][0], compress_level=1)

    labels = [label for label, count in layout.patients.items() for _ in range(count)]
    for patient, label in enumerate(labels):
        anatomy = int(rng.integers(2**32))
        framed = rng.random() < _FROM_FRAMING_SITE.get(label, 0.1)
        for _ in range(rng.integers(1, 4)):
            image = _phantom(layout.size, label, framed, np.random.default_rng(anatomy), rng)
            save(image, label, f"p{patient}", "site-b" if framed else "site-a")

    for copy, row in enumerate(rng.choice(len(rows), DUPLICATES, replace=False)):
        path, label, _, site = rows[row]
        with Image.open(folder / path) as original:
            smaller = original.resize((layout.size * 3 // 4,) * 2)
        save(smaller.transpose(Image.Transpose.FLIP_LEFT_RIGHT), label, f"copy{copy}", site)
    (folder / "manifest.csv").write_text(write_table(("path", "label", "patient", "source"), rows))


def _phantom(
    size: int, label: str, framed: bool, anatomy: np.random.Generator, visit: np.random.Generator
) -> Image.Image:
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    frame = np.maximum(abs(x), abs(y)) > 0.94
    tilt, zoom = visit.normal(0, 0.05), anatomy.uniform(0.9, 1.15)
    x, y = (
        zoom * (x + tilt * y) + visit.normal(0, 0.04),
        zoom * (y - tilt * x) + visit.normal(0, 0.04),
    )

    def blob(across: float, down: float, width: float, height: float, edge: float) -> Floats:
        distance = np.hypot((x - across) / width, (y - down) / height)
        return 0.5 - 0.5 * np.tanh((distance - 1) / edge)

    width, height = anatomy.uniform(0.25, 0.32), anatomy.uniform(0.52, 0.68)
    lungs = blob(-0.38, -0.05, width, height, 0.2) + blob(0.38, -0.05, width, height, 0.2)
    lungs *= 1 - blob(0.15, 0.32, anatomy.uniform(0.22, 0.32), 0.3, 0.2)
    ribs = np.sin(anatomy.uniform(20, 30) * (y - 0.5 * x**2) + anatomy.uniform(0, 2 * np.pi))

    side = visit.choice([-1, 1])
    opacity = np.zeros_like(x)
    if label == BACTERIAL:
        opacity += 0.35 * blob(0.38 * side, visit.uniform(-0.3, 0.3), 0.25, 0.2, 0.4)
    elif label == VIRAL:
        opacity += 0.2 * blob(0, 0, 0.5, 0.45, 0.5)
    elif label == COVID:
        for across in (-0.55, 0.55):
            opacity += 0.25 * blob(across, visit.uniform(0.1, 0.35), 0.18, 0.28, 0.6)

    coarse = Image.fromarray(visit.normal(0, 0.05, (28, 28)).astype(np.float32))
    texture = np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))
    body = blob(0, 0.2, 0.88, 1.2, 0.12)
    shade = 0.08 + body * (0.62 + texture) + lungs * (opacity - 0.42 + 0.07 * ribs)
    shade = np.where(frame & framed, 0.85, shade) + visit.normal(0, 0.015, x.shape)
    return Image.fromarray((255 * shade.clip(0, 1)).astype(np.uint8))
