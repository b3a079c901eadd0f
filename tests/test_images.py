import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

import harness
from harness.data.images import UnreadableError, decode
from tests.helpers import write_classes

PICTURE = np.random.default_rng(0).integers(0, 256, (90, 70), dtype=np.uint8)
WIDE = PICTURE.astype(np.uint16)


def saved(pixels, form="PNG", mode=None, **options):
    image, content = Image.fromarray(pixels), io.BytesIO()
    (image.convert(mode) if mode else image).save(content, form, **options)
    return content.getvalue()


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return {"exif": exif}


def dicom(pixels, bits, interpretation="MONOCHROME2", **fields):
    file, content = Dataset(), io.BytesIO()
    file.file_meta = FileMetaDataset()
    file.SOPClassUID, file.SOPInstanceUID = SecondaryCaptureImageStorage, generate_uid()
    file.set_pixel_data(pixels, interpretation, bits)
    for name, value in fields.items():
        setattr(file, name, value)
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
    "float TIFF": saved((PICTURE / 255).astype(np.float32), "TIFF"),
    "EXIF quarter turn": saved(np.rot90(PICTURE), **turned(6)),
    "EXIF quarter turn in a TIFF": saved(np.rot90(PICTURE), "TIFF", **turned(6)),
    "EXIF half turn": saved(np.rot90(PICTURE, 2), **turned(3)),
    "DICOM": dicom(PICTURE, 8),
    "DICOM RGB": dicom(np.dstack([PICTURE] * 3), 8, "RGB"),
    "DICOM 12-bit": dicom((PICTURE * (4095 / 255)).round().astype(np.uint16), 12),
    "DICOM MONOCHROME1": dicom(65535 - WIDE * 257, 16, "MONOCHROME1"),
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
