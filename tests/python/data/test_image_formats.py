"""WebP, BMP, TIFF and GIF give the pixels that Pillow gives."""

import struct

import numpy as np
import onnx
import pytest
import tifffile
from PIL import Image, ImageOps

from support.command import summary_of

HEIGHT, WIDTH = 37, 45
PIXELS = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8)
RGBA = Image.fromarray(PIXELS)
RGB = RGBA.convert("RGB")
OTHER = ImageOps.invert(RGB)


@pytest.fixture
def assert_as_pillow(tmp_path, assert_reads):
    def check():
        paths = sorted(tmp_path.iterdir())
        images = [ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths]
        expected = np.stack([image.resize((WIDTH, HEIGHT), Image.BILINEAR) for image in images])
        assert_reads(tmp_path, expected, "--fit", "stretch")

    return check


def turned(code):
    exif = Image.Exif()
    exif[0x112] = code
    return exif


def test_webp(tmp_path, assert_as_pillow):
    RGB.save(tmp_path / "lossy.webp")
    RGBA.save(tmp_path / "alpha.webp")
    RGBA.save(tmp_path / "lossless.webp", lossless=True)
    RGBA.save(tmp_path / "animated.webp", save_all=True, append_images=[OTHER])
    for code in range(1, 9):
        RGB.save(tmp_path / f"{code}.webp", exif=turned(code))
    assert_as_pillow()


def test_gif(tmp_path, assert_as_pillow):
    RGB.save(tmp_path / "interlaced.gif")
    RGB.quantize(5).save(tmp_path / "plain.gif", interlace=False, comment="x" * 300)
    RGB.convert("L").save(tmp_path / "grey.gif")
    RGB.save(tmp_path / "animated.gif", save_all=True, append_images=[OTHER])
    for name, options in {"opaque": {}, "transparent": {"transparency": 3}}.items():
        path = tmp_path / f"{name} around a small frame.gif"
        RGB.quantize(16).crop((0, 0, 20, 21)).save(path, **options)
        content = bytearray(path.read_bytes())
        content[6:10] = struct.pack("<HH", WIDTH, HEIGHT)
        frame = content.index(b"," + struct.pack("<HHHH", 0, 0, 20, 21))
        content[frame + 1 : frame + 5] = struct.pack("<HH", 7, 4)
        path.write_bytes(content)
    assert_as_pillow()


def test_tiff(tmp_path, assert_as_pillow):
    for mode in ("1", "L", "LA", "RGB", "RGBA"):
        for compression in ("raw", "tiff_lzw"):
            RGBA.convert(mode).save(tmp_path / f"{mode} {compression}.tif", compression=compression)
    inks = Image.frombytes("CMYK", RGBA.size, RGBA.tobytes())
    inks.save(tmp_path / "inks.tif")
    inks.save(tmp_path / "inks as jpeg.tif", compression="jpeg")
    RGB.quantize(200).save(tmp_path / "palette.tif", compression="packbits")
    RGB.convert("1").save(tmp_path / "fax.tif", compression="group4")
    RGB.save(tmp_path / "jpeg.tif", compression="jpeg")
    RGB.convert("YCbCr").save(tmp_path / "luma.tif", compression="jpeg")
    RGB.save(tmp_path / "pages.tif", save_all=True, append_images=[OTHER])
    RGB.save(tmp_path / "big.tif", big_tiff=True)
    for code in range(1, 9):
        RGB.save(
            tmp_path / f"{code}.tif", exif=turned(code), compression="tiff_adobe_deflate", strip_size=999
        )
    colours = PIXELS[..., :3]
    tifffile.imwrite(tmp_path / "tiles.tif", colours, tile=(16, 32), byteorder=">")
    tifffile.imwrite(
        tmp_path / "planes.tif", colours.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    )
    tifffile.imwrite(tmp_path / "16 bits.tif", colours.astype(np.uint16) * 256 + colours[::-1])
    tifffile.imwrite(tmp_path / "premultiplied.tif", PIXELS, extrasamples=["assocalpha"])
    tifffile.imwrite(tmp_path / "white is zero.tif", PIXELS[..., 0], photometric="miniswhite")
    assert_as_pillow()


def bmp(bits, compression, table, pixels, height=HEIGHT):
    header = struct.pack("<IiiHHI20x", 40, WIDTH, height, 1, bits, compression)
    start = 14 + len(header) + len(table)
    return struct.pack("<2sI4xI", b"BM", start + len(pixels), start) + header + table + pixels


def test_bmp(tmp_path, assert_as_pillow):
    for mode in ("1", "L", "P", "RGB", "RGBA"):
        RGBA.convert(mode).save(tmp_path / f"{mode}.bmp")
    noise = PIXELS.tobytes()
    # A run, plain pixels, a jump, and the end of a row.
    runs = b"".join(bytes([9, y, 0, 6, *noise[y : y + 6], 0, 2, 5, 0, 20, 200, 0, 0]) for y in range(HEIGHT))
    halves = b"".join(bytes([9, y, 0, 6, *noise[y : y + 3], 0, 30, 200, 0, 0]) for y in range(HEIGHT))
    files = {
        "4 bits": bmp(4, 0, noise[:64], noise),
        "555": bmp(16, 0, b"", noise),
        "565": bmp(16, 3, struct.pack("<III", 0xF800, 0x7E0, 0x1F), noise),
        "masks": bmp(32, 3, struct.pack("<III", 0xFF000000, 0xFF0000, 0xFF00), noise),
        "top down": bmp(24, 0, b"", noise, -HEIGHT),
        "runs": bmp(8, 1, noise[:1024], runs + b"\0\1"),
        "runs of 4 bits": bmp(4, 2, noise[:64], halves + b"\0\1"),
        "os2": struct.pack("<2s8xIIHHHH", b"BM", 26 + 768, 12, WIDTH, HEIGHT, 1, 8) + noise,
    }
    for name, content in files.items():
        (tmp_path / f"{name}.bmp").write_bytes(content)
    assert_as_pillow()


def test_formats_mix_and_take_labels(tmp_path, model_folder, assert_reads):
    names = [f"{i}.{suffix}" for i, suffix in enumerate(["jpg", "webp", "bmp", "tiff", "gif"])]
    for i, name in enumerate(names):
        Image.new("RGB", (8, 8), tuple(np.eye(3, dtype=int)[i % 3] * 250)).save(tmp_path / name)
    (tmp_path / "cars.txt").write_text("BMW and other makes, one in each photograph\n")
    (tmp_path / "0.nef").write_bytes((tmp_path / "3.tiff").read_bytes())
    labels = model_folder / "labels.csv"
    labels.write_text("".join(f"{name},{i % 3}\n" for i, name in enumerate(names)))
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 13]>
        g (float[N, 3, 8, 8] x) => (float[N, 3] y) {y = ReduceMean <axes = [2, 3], keepdims = 0> (x)}""")
    onnx.save(model, path := model_folder / "model.onnx")
    summary = summary_of("evaluate", path, path, "--data", tmp_path, "--labels", labels)
    assert summary["comparison"]["samples"] == 5
    assert summary["data"]["skipped_files"] == 2
    assert summary["comparison"]["float_accuracy"] == 1


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("webp", {}), ("bmp", {}), ("gif", {}), ("tif", {}), ("tif", {"compression": "tiff_lzw"})],
)
def test_a_truncated_file_is_an_error(tmp_path, refusal_of, suffix, options):
    RGB.save(tmp_path / "whole.jpg")
    RGB.save(path := tmp_path / f"cut.{suffix}", **options)
    whole = path.read_bytes()
    for length in (2, 20, len(whole) // 2, len(whole) - 8):
        path.write_bytes(whole[:length])
        message = refusal_of(tmp_path)
        assert path.name in message
        assert "truncated" in message, length


def test_the_limits_hold_for_every_format(tmp_path, refusal_of):
    for suffix in ("gif", "bmp"):
        RGB.save(tmp_path / f"huge.{suffix}")
    RGB.save(tmp_path / "huge.webp", lossless=True)
    RGB.save(tmp_path / "huge.tif", compression="tiff_lzw")
    side = 16_000
    patches = {
        "gif": (struct.pack("<HH", WIDTH, HEIGHT), struct.pack("<HH", side, side)),
        "bmp": (struct.pack("<II", WIDTH, HEIGHT), struct.pack("<II", side, side)),
        "webp": (struct.pack("<I", WIDTH - 1 | HEIGHT - 1 << 14), struct.pack("<I", side | side << 14)),
        "tif": (struct.pack("<HHII", 256, 3, 1, WIDTH), struct.pack("<HHII", 256, 4, 1, 100_001)),
    }
    for suffix, (old, new) in patches.items():
        path = tmp_path / f"huge.{suffix}"
        path.write_bytes(path.read_bytes().replace(old, new, 1))
        assert "250 megapixels" in refusal_of(path)


def test_a_tiff_of_floats_is_refused(tmp_path, refusal_of):
    RGB.convert("F").save(tmp_path / "depth.tif")
    assert "no fixed scale" in refusal_of(tmp_path)
