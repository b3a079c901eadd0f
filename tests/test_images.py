import io
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom.data import get_testdata_file
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import (
    JPEG2000Lossless,
    JPEGLSLossless,
    RLELossless,
    SecondaryCaptureImageStorage,
    generate_uid,
)

import harness
from harness.data.images import UnreadableError, decode
from tests.helpers import write_classes

PICTURE = np.random.default_rng(0).integers(0, 256, (90, 70), dtype=np.uint8)
WIDE = PICTURE.astype(np.uint16)
FINE = np.random.default_rng(1).integers(0, 256, PICTURE.shape, dtype=np.uint16)


def deep(bits):
    """The picture with detail in all its bits, as a detector gives it."""
    return (WIDE << (bits - 8)) + (FINE >> (16 - bits))


def saved(pixels, form="PNG", mode=None, **options):
    image, content = Image.fromarray(pixels), io.BytesIO()
    (image.convert(mode) if mode else image).save(content, form, **options)
    return content.getvalue()


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return {"exif": exif}


def in_colour(pixels, suffix):
    return cv2.imencode(suffix, np.dstack([pixels] * 3))[1].tobytes()


def white_is_zero(pixels):
    entry = struct.pack("<HHI", 262, 3, 1)
    return saved(pixels, "TIFF").replace(entry + b"\1", entry + b"\0")


def lookup_table(values, bits, first=0):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [len(values), first, bits])
    table.add_new("LUTData", "US", [int(value) for value in values])
    return [table]


def dicom(pixels, bits, interpretation="MONOCHROME2", syntax=None, **fields):
    file, content = Dataset(), io.BytesIO()
    file.file_meta = FileMetaDataset()
    file.SOPClassUID, file.SOPInstanceUID = SecondaryCaptureImageStorage, generate_uid()
    file.set_pixel_data(pixels, interpretation, bits)
    for name, value in fields.items():
        setattr(file, name, value)
    if syntax:
        file.compress(syntax)
    file.save_as(content, enforce_file_format=True)
    return content.getvalue()


WAYS = {
    **{
        f"{form} {mode}": saved(PICTURE, form, mode)
        for form in ("PNG", "TIFF", "BMP")
        for mode in ("L", "RGB", "RGBA", "P")
    },
    "grey with alpha": saved(PICTURE, mode="LA"),
    "16-bit PNG": saved(WIDE * 257),
    "16-bit TIFF": saved(WIDE * 256, "TIFF"),
    "big-endian TIFF": saved((WIDE * 257).astype(">u2"), "TIFF"),
    "12 bits in 16": saved(WIDE * 16),
    **{f"{bits} bits in a PNG": saved(deep(bits)) for bits in range(9, 17)},
    **{f"DICOM of {bits} bits": dicom(deep(bits), bits) for bits in range(9, 17)},
    "12 bits as RGB PNG": in_colour(deep(12), ".png"),
    "12 bits as RGB TIFF": in_colour(deep(12), ".tif"),
    "12 bits, turned": saved(np.rot90(deep(12)), **turned(6)),
    "12 bits in a TIFF, turned": saved(np.rot90(deep(12)), "TIFF", **turned(6)),
    "WhiteIsZero in 8 bits": white_is_zero(255 - PICTURE),
    "WhiteIsZero in 16 bits": white_is_zero(65535 - deep(16)),
    "WhiteIsZero in 12 bits": white_is_zero(4095 - deep(12)),
    "12 bits, WhiteIsZero in 16": white_is_zero(65535 - deep(12)),
    "JPEG 2000": saved(PICTURE, "JPEG2000"),
    "PGM": saved(PICTURE, "PPM"),
    "float TIFF": saved((PICTURE / 255).astype(np.float32), "TIFF"),
    "EXIF quarter turn": saved(np.rot90(PICTURE), **turned(6)),
    "EXIF quarter turn in a TIFF": saved(np.rot90(PICTURE), "TIFF", **turned(6)),
    "EXIF half turn": saved(np.rot90(PICTURE, 2), **turned(3)),
    "DICOM": dicom(PICTURE, 8),
    "DICOM RGB": dicom(np.dstack([PICTURE] * 3), 8, "RGB"),
    "DICOM 12-bit": dicom((PICTURE * (4095 / 255)).round().astype(np.uint16), 12),
    "DICOM MONOCHROME1": dicom(65535 - WIDE * 257, 16, "MONOCHROME1"),
    **{
        f"DICOM {syntax.name}": dicom(deep(12), 12, syntax=syntax)
        for syntax in (JPEGLSLossless, JPEG2000Lossless, RLELossless)
    },
    "DICOM without a preamble": dicom(PICTURE, 8)[132:],
    "DICOM 12 bits that declare 16": dicom(deep(12), 16),
    "DICOM signed": dicom(deep(12).astype(np.int16) - 2048, 12),
    "DICOM INVERSE": dicom(255 - PICTURE, 8, PresentationLUTShape="INVERSE"),
    "DICOM MONOCHROME1 and INVERSE": dicom(
        255 - PICTURE, 8, "MONOCHROME1", PresentationLUTShape="INVERSE"
    ),
    "DICOM with a negative slope": dicom(255 - PICTURE, 8, RescaleSlope=-1, RescaleIntercept=255),
    "DICOM with a negative slope and a window": dicom(
        255 - PICTURE, 8, RescaleSlope=-1, RescaleIntercept=255, WindowCenter=128, WindowWidth=256
    ),
    "DICOM modality table": dicom(
        255 - PICTURE, 8, ModalityLUTSequence=lookup_table(np.arange(256)[::-1] * 257, 16)
    ),
    "DICOM VOI table": dicom(
        WIDE + 700, 12, VOILUTSequence=lookup_table(np.arange(256) * 4, 10, first=700)
    ),
    "DICOM presentation table": dicom(
        255 - PICTURE, 8, PresentationLUTSequence=lookup_table(np.arange(256)[::-1] * 16, 12)
    ),
    "DICOM LINEAR_EXACT, first of two windows": dicom(
        WIDE * 2 + 100,
        12,
        WindowCenter=[355, 9],
        WindowWidth=[510, 9],
        VOILUTFunction="LINEAR_EXACT",
    ),
    "DICOM rescaled and windowed": dicom(
        WIDE + 1000, 16, RescaleSlope=1, RescaleIntercept=-1100, WindowCenter=28, WindowWidth=256
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_one_picture_gives_the_same_pixels_however_it_was_saved(way):
    expected = np.asarray(Image.fromarray(PICTURE).resize((56, 56), Image.Resampling.BILINEAR))
    assert (decode(WAYS[way], 56).pixels == expected).all()


def test_a_dark_picture_stays_dark_in_16_bits():
    assert (
        decode(saved(WIDE // 8 * 257), 56).pixels == decode(saved(PICTURE // 8), 56).pixels
    ).all()


def test_a_dark_monochrome1_picture_is_inverted_over_its_stored_bits():
    bright = PICTURE // 8 + 224
    stored = (4095 - (bright * (4095 / 255)).round()).astype(np.uint16)
    assert (
        decode(dicom(stored, 12, "MONOCHROME1"), 56).pixels == decode(saved(bright), 56).pixels
    ).all()


def square(content):
    """A 70 x 70 file's pixels, not resized."""
    return decode(content, 70).pixels.astype(int)


@pytest.mark.parametrize("top", [1023, 1025])
def test_the_brightest_pixel_does_not_decide_the_depth(top):
    pixels = deep(10)[:70]
    pixels[0, :2] = top, 501
    assert square(dicom(pixels, 12))[0, 1] == 31
    assert square(saved(pixels))[0, 1] == 125


@given(st.integers(300, 60_000), st.integers(1, 20), st.sampled_from([saved, in_colour]))
def test_marker_pixels_barely_move_a_deep_picture(top, markers, save):
    pixels = (deep(16)[:70] * (top / 65535)).astype(np.uint16)
    marked = pixels.copy()
    marked[0, :markers] = 65535
    clean, shown = (
        square(save(each, ".png" if save is in_colour else "PNG")) for each in (pixels, marked)
    )
    assert np.abs(clean - shown)[1:].max() <= 5
    assert clean.max() >= 140


def test_a_sigmoid_window_follows_the_standard():
    stored = deep(12)[:70]
    content = dicom(stored, 12, WindowCenter=2000, WindowWidth=1500, VOILUTFunction="SIGMOID")
    assert (square(content) == (255 / (1 + np.exp(-4 * (stored - 2000.0) / 1500))).round()).all()


@pytest.mark.parametrize("interpretation", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(("kind", "padding"), [(np.uint16, 60_000), (np.int16, -32768)])
def test_padding_is_black_and_washes_nothing_out(interpretation, kind, padding):
    stored = deep(12)[:70].astype(kind)
    expected = square(dicom(stored, 16, interpretation))
    stored[:20], expected[:20] = padding, 0
    assert (square(dicom(stored, 16, interpretation, PixelPaddingValue=padding)) == expected).all()


@pytest.mark.parametrize(
    "name", ["JPGExtended.dcm", "SC_rgb_jpeg_gdcm.dcm", "JPEGLSNearLossless_08.dcm", "JPEG2000.dcm"]
)
def test_compressed_dicom_from_other_writers_is_read(name):
    """They are 12-bit JPEG, JPEG Lossless, JPEG-LS and JPEG 2000, and come with pydicom."""
    path = Path(get_testdata_file(name, download=False))
    stored = pydicom.dcmread(path).pixel_array.astype(np.float32)
    grey = stored @ np.float32([0.299, 0.587, 0.114]) if stored.ndim == 3 else stored
    expected = np.asarray(Image.fromarray(grey).resize((32, 32), Image.Resampling.BILINEAR))
    assert np.corrcoef(decode(path.read_bytes(), 32).pixels.ravel(), expected.ravel())[0, 1] > 0.95


def test_a_stack_of_pictures_is_refused_but_a_preview_is_not():
    def with_second(pixels):
        return saved(PICTURE, "TIFF", save_all=True, append_images=[Image.fromarray(pixels)])

    assert decode(with_second(PICTURE[:9, :9]), 56).width == 70
    with pytest.raises(UnreadableError, match="several pictures"):
        decode(with_second(255 - PICTURE), 56)


def test_quick_jpeg_decoding_stays_close_to_full_decoding(real_data):
    for path in sorted((real_data / "originals").glob("*.*g")):
        full = Image.open(path).convert("L").resize((224, 224), Image.Resampling.BILINEAR)
        assert np.abs(decode(path.read_bytes(), 224).pixels - np.asarray(full, float)).mean() < 1


def test_an_image_above_the_limit_is_refused_from_its_header():
    content = bytearray(saved(PICTURE))
    content[16:24] = struct.pack(">II", 9000, 9000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(UnreadableError, match="9,000 x 9,000 is above the limit"):
        decode(bytes(content), 56)


def test_files_are_read_by_content_and_dicom_supplies_patients(tmp_path):
    (tmp_path / "a").mkdir()
    files = {
        "x.JPG": saved(PICTURE),
        "y.dat": saved(PICTURE, "BMP"),
        "1.2.840": dicom(PICTURE, 8, PatientID="007"),
        "notes.txt": b"text",
    }
    for name, content in files.items():
        (tmp_path / "a" / name).write_bytes(content)
    found = {sample.path: sample.patient for sample in harness.get_data(tmp_path).samples}
    assert found == {"a/x.JPG": "", "a/y.dat": "", "a/1.2.840": "007"}


def test_unreadable_files_are_one_error_or_are_skipped_on_record(cli):
    folder = write_classes(cli.folder / "set", 10, ["a", "b"])
    (folder / "a" / "empty.png").write_bytes(b"")
    (folder / "b" / "cut.jpg").write_bytes(saved(PICTURE, "JPEG")[:900])
    error = cli("run --method majority --dataset set", code=2).stderr
    assert all(
        words in error for words in ("2 files", "a/empty.png", "b/cut.jpg", "--skip-unreadable")
    )
    assert not (cli.folder / "results").exists()
    assert "b/cut.jpg" in cli("data check set", code=1).stdout
    assert "Skipped: 2" in cli("run --method majority --dataset set --skip-unreadable").stdout
    assert "a/empty.png" in next(cli.folder.rglob("majority.json")).read_text()
