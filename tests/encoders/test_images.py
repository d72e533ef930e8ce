"""Images of every format and mode load as the RGB pixels that a viewer would show."""

import io
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kccadaml.core.errors import InputError
from kccadaml.encoders import images
from kccadaml.io.image_folders import IMAGE_SUFFIXES

Image = pytest.importorskip("PIL.Image")

RGB = np.random.default_rng(0).integers(256, size=(6, 9, 3), dtype=np.uint8)
GREY = RGB[..., 0]


def file_bytes(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    picture.save(file, kind, **options)
    return file.getvalue()


def load_pixels(cell):
    return np.asarray(images.load_rgb(cell, lambda: "line 7"))


@pytest.mark.parametrize(
    ("grey", "kind"),
    [
        (GREY, "PNG"),
        (GREY.astype(np.uint16) * 257, "PNG"),
        (GREY.astype(np.uint16) * 257, "TIFF"),
        (GREY.astype(np.uint16) * 257, "PPM"),
        (GREY.astype(np.float32) / 255, "TIFF"),
    ],
)
def test_greys_of_any_depth(grey, kind):
    assert_array_equal(load_pixels(file_bytes(grey, kind)), np.dstack([GREY] * 3))


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_fewer_bits_in_a_16_bit_file(bits, kind):
    content = file_bytes(np.rint(GREY / 255 * (2**bits - 1)).astype(np.uint16), kind)
    assert_array_equal(load_pixels(content)[..., 0], GREY)
    assert np.max(images.load_rgb(content, str, version=1)) <= 2 ** (bits - 8)


def test_cmyk():
    inks = np.dstack([255 - RGB, np.zeros_like(GREY)])
    assert_array_equal(
        load_pixels(file_bytes(Image.frombytes("CMYK", (9, 6), inks.tobytes()), "TIFF")), RGB
    )


def test_transparent_pixels_are_white():
    opaque = GREY > 128
    alpha = opaque.astype(np.uint8) * 255
    assert_array_equal(
        load_pixels(file_bytes(np.dstack([RGB, alpha]))), np.where(opaque[..., None], RGB, 255)
    )
    assert_array_equal(
        load_pixels(file_bytes(np.dstack([GREY, alpha])))[..., 0], np.where(opaque, GREY, 255)
    )
    palette = Image.fromarray(opaque.astype(np.uint8))
    palette.putpalette([0, 0, 0, 9, 9, 9])
    assert_array_equal(
        load_pixels(file_bytes(palette, transparency=0))[..., 0], np.where(opaque, 9, 255)
    )


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_taken_sideways_is_turned_upright(kind, orientation):
    from PIL import ImageOps

    exif = Image.Exif()
    exif[0x0112] = orientation
    content = file_bytes(RGB, kind, exif=exif)
    assert_array_equal(
        load_pixels(content), ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_faulty_exif_tags_do_no_harm(kind):
    # The orientation, and then XResolution as a text, where a fraction is due.
    tags = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    plain = load_pixels(file_bytes(RGB, kind))
    assert_array_equal(load_pixels(file_bytes(RGB, kind, exif=exif)), np.rot90(plain, -1))
    for end in range(7, 20):
        assert_array_equal(load_pixels(file_bytes(RGB, kind, exif=exif[:end])), plain)


def test_a_folders_suffixes_cover_every_format_and_no_other():
    known = Image.registered_extensions()
    assert {known.get(suffix, "JPEG") for suffix in IMAGE_SUFFIXES} == set(images.FORMATS)


def test_a_very_thin_image_is_centre_cropped():
    line = np.arange(250, dtype=np.uint8)[None]
    assert_array_equal(load_pixels(file_bytes(line))[..., 0], line[:, 100:150])


@pytest.mark.parametrize("side", [11_000, 100_000])
def test_an_enormous_image_is_refused_by_its_header(side):
    small = file_bytes(GREY)
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    with pytest.raises(InputError, match="line 7: the image has over 120 million pixels"):
        load_pixels(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])


def test_errors_name_the_file_that_is_not_an_image(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_BYTES", 10**6)
    files = {
        "cut": file_bytes(RGB)[:100],
        "empty": b"",
        "eps": file_bytes(RGB, "EPS"),
        "big": bytes(10**7),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        cause = "has over 1 MB" if name == "big" else "is damaged"
        with pytest.raises(InputError, match=f"line 7: .*{name} {cause}"):
            load_pixels(tmp_path / name)
    for path in (tmp_path, tmp_path / "absent", tmp_path / "nul\0", tmp_path / ("long" * 100)):
        with pytest.raises(InputError, match=r"line 7: (there is no image file|cannot read)"):
            load_pixels(path)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP", "BMP"])
def test_random_damage_gives_a_picture_or_a_message(kind):
    rng, whole = np.random.default_rng(0), np.frombuffer(file_bytes(RGB, kind), np.uint8)
    refused = 0
    for _ in range(20):
        damaged = whole[: rng.integers(len(whole) // 2, 2 * len(whole))].copy()
        damaged[rng.integers(len(damaged))] ^= 1
        try:
            assert load_pixels(damaged.tobytes()).shape[2] == 3
        except InputError:
            refused += 1
    assert 0 < refused < 20
