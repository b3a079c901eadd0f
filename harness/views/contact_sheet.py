"""Pairs of duplicates side by side, for a person to check."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from harness.data.copies.alignment import laid_over
from harness.data.copies.duplicates import Pair
from harness.data.dataset import Dataset
from harness.storage.files import SIGNATURE, write_output

MOST_PAIRS, COLUMNS, SIDE, CAPTION, GAP = 36, 3, 192, 54, 16
TITLE = "Each pair shows the first image, the second, and the second laid as the first."


def draw_pairs(first: Dataset, second: Dataset, pairs: Sequence[Pair], path: Path) -> None:
    """The least similar pairs come first: if any is wrong, it is among them."""
    shown = sorted(pairs, key=lambda pair: pair.similarity)[:MOST_PAIRS]
    width, height = 3 * SIDE + GAP, SIDE + CAPTION + GAP
    size = (width * min(COLUMNS, len(shown)), 2 * GAP + height * math.ceil(len(shown) / COLUMNS))
    sheet, font = Image.new("L", (GAP + size[0], size[1]), "white"), ImageFont.load_default(13)
    pen = ImageDraw.Draw(sheet)
    pen.text((GAP, GAP // 2), TITLE, "black", font)
    for index, pair in enumerate(shown):
        left, top = GAP + width * (index % COLUMNS), 2 * GAP + height * (index // COLUMNS)
        sides = ((first, pair.a), (second, pair.b))
        one, other = (dataset.decode(row, SIDE) for dataset, row in sides)
        aligned = laid_over(second.thumbnails[pair.b], first.thumbnails[pair.a], other)
        sheet.paste(Image.fromarray(np.hstack([one, other, aligned])), (left, top))
        lines = [f"similarity {pair.similarity:.3f}"]
        for sample in (dataset.samples[row] for dataset, row in sides):
            name = sample.path if len(sample.path) <= 60 else f"...{sample.path[-57:]}"
            lines.append(f"{sample.label[:12]}: {name}")
        pen.text((left, top + SIDE + 3), "\n".join(lines), "black", font)
    content = io.BytesIO()
    metadata = PngInfo()
    metadata.add_text("Creator", SIGNATURE)
    sheet.save(content, "PNG", pnginfo=metadata)
    write_output(path, content.getvalue())
