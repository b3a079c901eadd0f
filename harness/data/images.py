"""Decoding: any supported file becomes upright, 8-bit grey pixels."""

import io
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageChops, ImageOps, UnidentifiedImageError

from harness.data.depth import Pixels, Values, to_8_bits

MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 512_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000", "PPM")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif"}
    | {".jp2", ".j2k", ".pgm", ".ppm", ".dcm", ".dicom", ".ima"}
)
_UNSUPPORTED = (".heic", ".heif", ".avif", ".jxl", ".nii", ".nii.gz", ".mha", ".nrrd", ".dcm.gz")
# Without its preamble, a DICOM file starts with a tag of group 2 or 8.
_DICOM = rb".{128}DICM|[\x02\x08]\0[\0-\x20]\0([A-Z]{2}|.\0\0\0)"
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|II\*\0|MM\0\*|BM.{4}\0{4}|RIFF.{4}WEBP|GIF8[79]a|" + _DICOM, re.DOTALL
)
_BITS_PER_SAMPLE, _PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0


class UnreadableError(Exception):
    """A file is not an image that can be used; the message says why."""


@dataclass(frozen=True, slots=True)
class Decoded:
    pixels: Pixels
    width: int
    height: int
    format: str
    patient: str = ""
    attributes: dict[str, str] = field(default_factory=dict)


def has_image_suffix(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIXES or name.lower().endswith(_UNSUPPORTED)


def is_image(folder: Path, name: str) -> bool:
    """Whether a file is meant as an image, by its suffix or else by its first bytes."""
    if has_image_suffix(name):
        return True
    if not (path := folder / name).is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE.match(file.read(132)) is not None


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UnreadableError(f"larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(error.strerror) from None


def decode(content: bytes, size: int) -> Decoded:
    """The picture in `content`, scaled to a square of `size`."""
    try:
        is_dicom = re.match(_DICOM, content, re.DOTALL)
        return (_decode_dicom if is_dicom else _decode_picture)(content, size)
    except UnidentifiedImageError:
        raise UnreadableError(
            "not an image in a known format, such as PNG, JPEG or DICOM"
        ) from None
    except Image.DecompressionBombError:
        raise UnreadableError(f"above the limit of {MAX_PIXELS:,} pixels") from None
    except Exception as error:  # Damaged files make decoders raise errors of any kind.
        raise UnreadableError(" ".join(str(error).split())) from None


def _decode_picture(content: bytes, size: int) -> Decoded:
    image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
    (width, height), file_format = image.size, image.format or ""
    _check_size(width, height)
    _require_one_picture(image)
    if (deep := _deep_values(image, content)) is not None:
        image = Image.fromarray(to_8_bits(deep, *_declared(image, content)))
    # JPEG can skip the detail and the colour that would be thrown away.
    if (drafted := image.draft("L", (size, size))) and image.size != (width, height):
        # Its last row and column are only partly filled, which the box allows for.
        image = image.resize((size, size), Image.Resampling.BILINEAR, box=drafted[1])
    ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data:
        image = _on_black(image)
    return Decoded(_shrink(image, size), width, height, file_format)


def _decode_dicom(content: bytes, size: int) -> Decoded:
    from harness.data.dicom import attributes_of, displayed, patient_of, read_dicom

    dicom = read_dicom(content)
    _check_size(dicom.Columns, dicom.Rows)
    pixels = _shrink(Image.fromarray(displayed(dicom)), size)
    tags = (patient_of(dicom), attributes_of(dicom))
    return Decoded(pixels, dicom.Columns, dicom.Rows, "DICOM", *tags)


def _require_one_picture(image: Image.Image) -> None:
    """A further frame of another size is only a preview."""
    if image.format != "MPO" and getattr(image, "is_animated", False):
        size = image.size
        image.seek(1)
        if image.size == size:
            raise UnreadableError("it holds several pictures; save one per file")
        image.seek(0)


def _deep_values(image: Image.Image, content: bytes) -> Values | None:
    """Upright and grey, if the file has more than 8 bits a channel."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(ImageOps.exif_transpose(image))
    is_deep_png = image.format == "PNG" and content[24] == 16
    if not is_deep_png and max(_tiff_tag(image, _BITS_PER_SAMPLE) or [8]) <= 8:
        return None
    import cv2  # Of 16-bit colour, Pillow gives only the top 8 bits.

    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH)


def _declared(image: Image.Image, content: bytes) -> tuple[int | None, bool]:
    """The depth, if the file says more than that it fits in 16 bits; and whether 0 is white."""
    bits = max(_tiff_tag(image, _BITS_PER_SAMPLE) or [16])
    if image.format == "PNG" and re.search(b"\0\0\0.sBIT[\1-\17]", content.partition(b"IDAT")[0]):
        return 16, False  # Whatever it was taken at, the picture was then scaled to fill 16 bits.
    return bits if bits < 16 else None, _tiff_tag(image, _PHOTOMETRIC) == _WHITE_IS_ZERO


def _tiff_tag(image: Image.Image, number: int) -> Any:
    return getattr(image, "tag_v2", {}).get(number)


def _on_black(image: Image.Image) -> Image.Image:
    image = image if "A" in image.getbands() else image.convert("RGBA")
    grey, alpha = image.convert("L"), image.getchannel("A")
    return grey if alpha.getextrema()[0] == 255 else ImageChops.multiply(grey, alpha)


def _shrink(image: Image.Image, size: int) -> Pixels:
    grey = image if image.mode == "L" else image.convert("L")
    return np.asarray(grey.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=2))


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableError(f"{width:,} x {height:,} is above the limit of {MAX_PIXELS:,} pixels")


# Our own limit is the lower one, and is reported as an error.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
