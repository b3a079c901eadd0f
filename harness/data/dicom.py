"""DICOM files as a viewer shows them: pydicom's modality, VOI and presentation steps, in turn."""

import io
import re
import warnings

import numpy as np
import pydicom
from pydicom.pixels import processing
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from harness.data.depth import Pixels, Values, to_8_bits

_YEARS = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1}


def read_dicom(content: bytes) -> pydicom.Dataset:
    dicom = pydicom.dcmread(io.BytesIO(content), force=True)
    if "Columns" not in dicom or not any(f"{kind}PixelData" in dicom for kind in ("", "Float")):
        raise ValueError("a DICOM file without an image")
    if int(dicom.get("NumberOfFrames") or 1) > 1:
        raise ValueError(f"a DICOM file with {dicom.NumberOfFrames} frames; save one per file")
    if "TransferSyntaxUID" not in dicom.file_meta:  # It was saved without its file header.
        is_implicit = dicom.original_encoding[0]
        syntax = ImplicitVRLittleEndian if is_implicit else ExplicitVRLittleEndian
        dicom.file_meta.TransferSyntaxUID = syntax
    return dicom


def displayed(dicom: pydicom.Dataset) -> Pixels:
    stored = dicom.pixel_array
    if dicom.PhotometricInterpretation == "PALETTE COLOR":
        return to_8_bits(processing.apply_color_lut(stored, dicom))
    if stored.ndim == 3:
        return to_8_bits(stored, _declared(dicom.BitsStored))
    is_picture = ~_is_padding(stored, dicom)
    if is_picture.all():
        return _grey(stored, dicom)
    pixels = np.zeros(stored.shape, np.uint8)
    if is_picture.any():
        pixels[is_picture] = _grey(stored[is_picture], dicom)
    return pixels


def patient_of(dicom: pydicom.Dataset) -> str:
    return str(dicom.get("PatientID") or dicom.get("PatientName") or "").strip()


def attributes_of(dicom: pydicom.Dataset) -> dict[str, str]:
    """The age is in years."""
    tags = {"age": "PatientAge", "sex": "PatientSex", "view": "ViewPosition"}
    found = {name: str(dicom.get(tag) or "").strip() for name, tag in tags.items()}
    if age := re.fullmatch(r"(\d+)([DWMY])", found["age"]):
        found["age"] = f"{round(int(age[1]) * _YEARS[age[2]], 2):g}"
    return {name: value for name, value in found.items() if value}


def _grey(stored: Values, dicom: pydicom.Dataset) -> Pixels:
    # MONOCHROME1 files also say INVERSE, and the two mean one inversion.
    shape = str(dicom.get("PresentationLUTShape", "")).upper()
    inverted = dicom.PhotometricInterpretation == "MONOCHROME1" or shape == "INVERSE"
    if dicom.get("VOILUTSequence"):
        values = processing.apply_modality_lut(stored, dicom).round().astype(np.int32)
        bits = _declared(dicom.VOILUTSequence[0].LUTDescriptor[2])
        pixels = to_8_bits(processing.apply_voi(values, dicom), bits, inverted)
    elif dicom.get("WindowCenter") is not None and np.ravel(dicom.get("WindowWidth") or 0)[0] >= 1:
        pixels = _windowed(stored, dicom)
        pixels = 255 - pixels if inverted else pixels
    elif dicom.get("ModalityLUTSequence"):
        bits = _declared(dicom.ModalityLUTSequence[0].LUTDescriptor[2])
        pixels = to_8_bits(processing.apply_modality_lut(stored, dicom), bits, inverted)
    else:  # The whole range is shown, so only the sign of a rescaling matters.
        bits = _declared(dicom.get("BitsStored", 32))
        unsigned = stored + 2.0 ** (bits - 1) if bits and dicom.PixelRepresentation else stored
        falls = float(dicom.get("RescaleSlope") or 1) < 0
        pixels = to_8_bits(unsigned, bits, inverted != falls)
    if dicom.get("PresentationLUTSequence"):
        curve = processing.apply_presentation_lut(np.arange(256), dicom)
        return to_8_bits(curve, dicom.PresentationLUTSequence[0].LUTDescriptor[2])[pixels]
    return pixels


def _windowed(stored: Values, dicom: pydicom.Dataset) -> Pixels:
    """pydicom's output range depends on other tags, so its two ends are asked for as well."""
    is_tabled = stored.dtype.kind in "iu" and stored.itemsize <= 2
    low = int(stored.min()) if is_tabled else 0
    levels = np.arange(low, int(stored.max()) + 1) if is_tabled else stored.ravel()
    values = np.r_[-np.inf, np.inf, processing.apply_modality_lut(levels, dicom)]
    with np.errstate(over="ignore"):
        shown = processing.apply_windowing(values, dicom)
    black, white = shown[:2]
    grey = ((shown[2:] - black) * (255 / (white - black))).round().astype(np.uint8)
    return grey[stored.astype(np.int32) - low] if is_tabled else grey.reshape(stored.shape)


def _is_padding(stored: Values, dicom: pydicom.Dataset) -> Values:
    ends = [dicom.get(tag) for tag in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if not (given := [end for end in ends if isinstance(end, int)]):
        return np.zeros(stored.shape, bool)
    if dicom.PixelRepresentation:  # Some files write a negative value as if it had no sign.
        given = [end - 2**16 if end >= 2**15 else end for end in given]
    return (stored >= min(given)) & (stored <= max(given))


def _declared(bits: int) -> int | None:
    """A file that declares all 16 bits has often not said how many it uses."""
    return bits if bits < 16 else None


# pydicom warns of every tag that is not quite by the standard.
warnings.filterwarnings("ignore", module="pydicom")
