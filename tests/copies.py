"""Copies of real images, changed as data sets' makers change them."""

import io
import math

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

SMOOTH = Image.Resampling.BILINEAR


def cropped(image, rng):
    left, top, right, bottom = rng.uniform(0, 0.15, 4) * (image.size * 2)
    return image.crop((left, top, image.width - right, image.height - bottom))


def warped(image, rng, turn=0.0, zoom=1.0, shear=0.0, shift=0.0):
    """Within its frame, so that black fills what is left over."""
    angle, slant = np.radians(rng.uniform(-1, 1, 2) * (turn, shear))
    cos, sin, centre = math.cos(angle), math.sin(angle), np.array(image.size) / 2
    linear = zoom ** rng.uniform(-1, 1) * np.array([[cos, -sin], [sin, cos]])
    linear = linear @ [[1, math.tan(slant)], [0, 1]]
    offset = centre - linear @ centre + rng.uniform(-shift, shift, 2) * image.size
    return image.transform(image.size, Image.Transform.AFFINE, np.c_[linear, offset].flat, SMOOTH)


def padded(image, rng):
    border = (rng.uniform(0, 0.2, 4) * (image.size * 2)).astype(int)
    return ImageOps.expand(image, tuple(border.tolist()), int(rng.choice([0, 128, 255])))


def with_other_contrast(image, rng):
    gamma = 1.7 ** rng.uniform(-1, 1)
    return [
        ImageOps.equalize(image),
        ImageEnhance.Contrast(image).enhance(rng.uniform(0.5, 1.4)),
        image.point(lambda level: 255 * (level / 255) ** gamma),
    ][rng.integers(3)]


def recompressed(image, rng):
    content = io.BytesIO()
    image.save(content, "JPEG", quality=int(rng.integers(35, 90)))
    return Image.open(content)


CHANGES = {
    "contrast": with_other_contrast,
    "inverted": lambda image, rng: ImageOps.invert(image),
    "cropped": cropped,
    "turned": lambda image, rng: warped(image, rng, turn=20),
    "zoomed": lambda image, rng: warped(image, rng, zoom=1.2),
    "sheared": lambda image, rng: warped(image, rng, shear=10),
    "shifted": lambda image, rng: warped(image, rng, shift=0.1),
    "mirrored": lambda image, rng: ImageOps.mirror(image),
    "on its side": lambda image, rng: image.rotate(90 * int(rng.integers(1, 4)), expand=True),
    "padded": padded,
    "resized": lambda image, rng: image.resize((int(rng.integers(160, 400)),) * 2, SMOOTH),
    "recompressed": recompressed,
}


def mixed_copy(image, rng):
    """Each change has an even chance."""
    image = image.convert("L")
    for change in CHANGES.values():
        image = change(image, rng) if rng.random() < 0.5 else image
    return image
