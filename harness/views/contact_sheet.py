"""Pairs of duplicates side by side, for a person to check."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from harness.data.dataset import Dataset
from harness.data.duplicates import Pair
from harness.data.images import decode, read_file
from harness.storage.files import SIGNATURE, write_output

MOST_PAIRS, COLUMNS, SIDE, CAPTION, GAP = 48, 4, 180, 54, 16


def draw_pairs(first: Dataset, second: Dataset, pairs: Sequence[Pair], path: Path) -> None:
    """The least similar pairs come first: if any is wrong, it is among them."""
    shown = sorted(pairs, key=lambda pair: pair.similarity)[:MOST_PAIRS]
    width, height = 2 * SIDE + GAP, SIDE + CAPTION + GAP
    size = (GAP + width * min(COLUMNS, len(shown)), GAP + height * math.ceil(len(shown) / COLUMNS))
    sheet, font = Image.new("L", size, "white"), ImageFont.load_default(13)
    pen = ImageDraw.Draw(sheet)
    for index, pair in enumerate(shown):
        left, top = GAP + width * (index % COLUMNS), GAP + height * (index // COLUMNS)
        lines = [f"similarity {pair.similarity:.3f}"]
        for side, (dataset, row) in enumerate(((first, pair.a), (second, pair.b))):
            sample = dataset.samples[row]
            pixels = decode(read_file(dataset.root / sample.path), SIDE).pixels
            sheet.paste(Image.fromarray(pixels), (left + side * SIDE, top))
            name = sample.path if len(sample.path) <= 32 else f"...{sample.path[-29:]}"
            lines.append(f"{sample.label[:12]}: {name}")
        pen.text((left, top + SIDE + 3), "\n".join(lines), "black", font)
    content = io.BytesIO()
    metadata = PngInfo()
    metadata.add_text("Creator", SIGNATURE)
    sheet.save(content, "PNG", pnginfo=metadata)
    write_output(path, content.getvalue())
