"""Decoding: any supported file becomes upright, 8-bit grey pixels."""

import io
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageOps, UnidentifiedImageError

from harness.data.attributes import from_dicom

if TYPE_CHECKING:
    import pydicom

Pixels = NDArray[np.uint8]

MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 512_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".dcm", ".dicom"}
)
_SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG|II\*\0|MM\0\*|BM.{4}\0{4}|.{128}DICM", re.DOTALL)
_BIT_DEPTHS = (8, 10, 12, 14, 16)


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


def is_image(path: Path) -> bool:
    """Whether a file is meant as an image, by its suffix or else by its first bytes."""
    if path.suffix.lower() in SUFFIXES:
        return True
    if not path.is_file():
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
        return (_decode_dicom if content[128:132] == b"DICM" else _decode_picture)(content, size)
    except UnidentifiedImageError:
        raise UnreadableError("not an image in a known format") from None
    except Image.DecompressionBombError:
        raise UnreadableError(f"above the limit of {MAX_PIXELS:,} pixels") from None
    except Exception as error:  # Damaged files make decoders raise errors of any kind.
        raise UnreadableError(" ".join(str(error).split())) from None


def _decode_picture(content: bytes, size: int) -> Decoded:
    image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
    (width, height), file_format = image.size, image.format or ""
    _check_size(width, height)
    # JPEG can skip the detail and the colour that would be thrown away.
    if (drafted := image.draft("L", (size, size))) and image.size != (width, height):
        # Its last row and column are only partly filled, which the box allows for.
        image = image.resize((size, size), Image.Resampling.BILINEAR, box=drafted[1])
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_to_8_bits(np.asarray(image)))
    elif image.has_transparency_data:
        image = _on_black(image)
    return Decoded(_shrink(image, size), width, height, file_format)


def _decode_dicom(content: bytes, size: int) -> Decoded:
    import pydicom

    dicom = pydicom.dcmread(io.BytesIO(content))
    if "PixelData" not in dicom:
        raise UnreadableError("a DICOM file without an image")
    if int(dicom.get("NumberOfFrames") or 1) > 1:
        raise UnreadableError(f"a DICOM file with {dicom.NumberOfFrames} frames; save one per file")
    _check_size(dicom.Columns, dicom.Rows)
    pixels = _as_displayed(dicom)
    if dicom.PhotometricInterpretation == "MONOCHROME1":
        pixels = 255 - pixels
    patient = str(dicom.get("PatientID") or "").strip()
    pixels = _shrink(Image.fromarray(pixels), size)
    return Decoded(pixels, dicom.Columns, dicom.Rows, "DICOM", patient, from_dicom(dicom))


def _as_displayed(dicom: "pydicom.Dataset") -> Pixels:
    from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi_lut

    stored = dicom.pixel_array
    if dicom.PhotometricInterpretation == "PALETTE COLOR":
        return _to_8_bits(apply_color_lut(stored, dicom))
    if stored.ndim == 3:
        return _to_8_bits(stored)
    values = apply_modality_lut(stored, dicom)
    if dicom.get("VOILUTSequence"):
        return _to_8_bits(apply_voi_lut(values.astype(np.int32), dicom))
    if dicom.get("WindowCenter") is not None and dicom.get("WindowWidth"):
        centre, width = (float(np.ravel(v)[0]) for v in (dicom.WindowCenter, dicom.WindowWidth))
        return _stretch(values, centre - width / 2, centre + width / 2 - 1)
    # A file that declares all 16 bits has often not said how many it uses.
    return _to_8_bits(values, dicom.BitsStored if values is stored and dicom.BitsStored < 16 else 8)


def _to_8_bits(values: NDArray[Any], fewest_bits: int = 8) -> Pixels:
    """Keep the top 8 of the bits in use: detectors' 10 to 14 bits are saved in 16-bit files."""
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all():
        raise UnreadableError("it holds values that are not finite")
    if values.dtype.kind == "f" and low >= 0 and high <= 1:
        return _stretch(values, 0, 1)
    if low < 0 or high >= 2**16:
        return _stretch(values, float(low), float(high))
    whole = values.astype(np.uint16)
    depth = next(bits for bits in _BIT_DEPTHS if high < 2**bits and bits >= fewest_bits)
    if fewest_bits < depth < 16 and not ((whole % 257).any() and (whole % 256).any()):
        depth = 16  # A dark 8-bit picture that was widened.
    return (whole >> (depth - 8)).astype(np.uint8)


def _stretch(values: NDArray[Any], black: float, white: float) -> Pixels:
    scaled = (values.astype(np.float32) - black) * (255 / max(white - black, 1e-9))
    return scaled.round().clip(0, 255).astype(np.uint8)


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
