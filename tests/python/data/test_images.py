"""Images come out with the same bits as from Pillow and torchvision."""

import os
import struct
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps
from torchvision import transforms

from support.command import summary_of

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def noise(height, width, channels=3):
    return np.random.default_rng([height, width]).integers(0, 256, (height, width, channels), np.uint8)


def opened(folder, mode="RGB"):
    return [ImageOps.exif_transpose(Image.open(path)).convert(mode) for path in sorted(folder.iterdir())]


def cropped(images, resize=64, crop=56, mean=MEAN, std=STD):
    steps = [transforms.Resize(resize), transforms.CenterCrop(crop), transforms.ToTensor()]
    transform = transforms.Compose([*steps, transforms.Normalize(mean, std)])
    return np.stack([transform(image).numpy() for image in images])


@pytest.fixture
def mixed(tmp_path):
    for i, (height, width) in enumerate([(40, 90), (131, 77), (30, 30)]):
        Image.fromarray(noise(height, width)).save(tmp_path / f"{i}.jpg")
    Image.fromarray(noise(50, 61)).convert("L").save(tmp_path / "grey.png")
    return tmp_path


def test_photographs_match_torchvision(assert_reads):
    folder = Path(os.environ.get("BITGAUGE_IMAGES", "")) / "calibration"
    if not folder.is_dir():
        pytest.skip("no photographs; set BITGAUGE_IMAGES")
    paths = sorted(folder.iterdir())
    images = [Image.open(paths[i * len(paths) // 16]).convert("RGB") for i in range(16)]
    summary = assert_reads(folder, cropped(images, 256, 224), "--samples", "16", shape=["N", 3, "H", "W"])
    assert summary["preprocessing"].startswith(
        "resize to 256, centre crop 224x224, RGB, mean 0.485 0.456 0.406"
    )


def test_sizes_and_offsets_round_as_in_torchvision(tmp_path, assert_reads):
    random = np.random.default_rng(0)
    sizes = [
        (1, 1),
        (2, 150),
        (64, 64),
        (64, 65),
        (67, 64),
        (56, 56),
        (1500, 700),
        *random.integers(3, 400, (60, 2)),
    ]
    for i, (height, width) in enumerate(sizes):
        image = Image.fromarray(noise(height, width))
        image.save(tmp_path / f"{i:02}.jpg", subsampling=i % 3, progressive=i % 4 == 0)
    assert_reads(tmp_path, cropped(opened(tmp_path)))


def test_every_colour_mode(tmp_path, assert_reads):
    rgba = Image.fromarray(noise(70, 95, 4))
    for mode in ("1", "L", "LA", "RGB", "RGBA"):
        rgba.convert(mode).save(tmp_path / f"{mode}.png")
    rgb = rgba.convert("RGB")
    rgb.save(tmp_path / "colour key.png", transparency=(1, 2, 3))
    rgb.quantize(200).save(tmp_path / "palette.png", transparency=3)
    rgb.quantize(4).save(tmp_path / "palette of 2 bits.png", bits=2)
    rgb.convert("L").save(tmp_path / "grey.jpg")
    rgb.save(tmp_path / "rgb.jpg", keep_rgb=True)
    rgb.save(tmp_path / "restarts.jpg", restart_marker_blocks=3)
    Image.frombytes("CMYK", rgba.size, rgba.tobytes()).save(tmp_path / "cmyk.jpg")
    # The last byte of Adobe's segment says how the four channels are coded.
    ycck = bytearray((tmp_path / "cmyk.jpg").read_bytes())
    ycck[ycck.index(b"Adobe") + 11] = 2
    (tmp_path / "ycck.jpg").write_bytes(ycck)
    (tmp_path / "trailer.jpg").write_bytes((tmp_path / "grey.jpg").read_bytes() + b"a video may follow")
    assert_reads(tmp_path, cropped(opened(tmp_path)))


def interlaced_png(pixels):
    """Pillow writes neither interlacing nor 16-bit colour."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, channels = pixels.shape
    passes = [
        (0, 0, 8, 8),
        (0, 4, 8, 8),
        (4, 0, 8, 4),
        (0, 2, 4, 4),
        (2, 0, 4, 2),
        (0, 1, 2, 2),
        (1, 0, 2, 1),
    ]
    rows = [b"\0" + row.astype(">u2").tobytes() for y, x, dy, dx in passes for row in pixels[y::dy, x::dx]]
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 3: 2, 4: 6}[channels], 0, 0, 1)
    body = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(b"".join(rows))) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + body


def test_interlaced_16_bit_images_keep_their_high_byte(tmp_path, assert_reads):
    images = []
    for channels in (1, 3, 4):
        high = noise(45, 58, channels)
        (tmp_path / f"{channels}.png").write_bytes(interlaced_png(high.astype(np.uint16) * 256 + high[::-1]))
        images.append(Image.fromarray(high.squeeze()).convert("RGB"))
    assert_reads(tmp_path, cropped(images))


def test_exif_orientation_is_applied(tmp_path, assert_reads):
    for code in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[code % 2]
        exif[0x10F], exif[0x112] = "maker", code
        for suffix in ("jpg", "png"):
            Image.fromarray(noise(83, 150)).save(tmp_path / f"{code}.{suffix}", exif=exif)
    assert_reads(tmp_path, cropped(opened(tmp_path)))


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_float_inputs(mixed, assert_reads, dtype):
    assert_reads(mixed, cropped(opened(mixed)).astype(dtype))


def test_one_channel(mixed, assert_reads):
    assert_reads(mixed, cropped(opened(mixed, "L"), mean=0.5, std=0.25), "--mean", "0.5", "--std", "0.25")


def test_bgr_reverses_the_default_normalisation_too(mixed, assert_reads):
    assert_reads(mixed, cropped(opened(mixed))[:, ::-1].transpose(0, 2, 3, 1), "--bgr")


def test_stretch_to_raw_pixels(mixed, assert_reads):
    expected = np.stack([image.resize((48, 33), Image.BILINEAR) for image in opened(mixed)])
    assert_reads(mixed, expected, "--fit", "stretch", "--size", "33x48", shape=["N", "H", "W", 3])


@pytest.mark.parametrize(("options", "pad"), [((), 114), (("--pad", "0"), 0)])
def test_letterbox(mixed, assert_reads, options, pad):
    expected = np.full((4, 40, 64, 3), pad, np.uint8)
    for canvas, image in zip(expected, opened(mixed), strict=True):
        inner = ImageOps.contain(image, (64, 40), Image.BILINEAR)
        top, left = (40 - inner.height) // 2, (64 - inner.width) // 2
        canvas[top : top + inner.height, left : left + inner.width] = inner
    assert_reads(mixed, expected.transpose(0, 3, 1, 2), "--fit", "letterbox", *options)


@pytest.mark.parametrize(("share", "resize"), [("0.875", 64), ("0.9", 62), ("1", 56)])
def test_bicubic_and_the_crop_share(tmp_path, assert_reads, share, resize):
    sizes = [
        (1, 1),
        (2, 150),
        (64, 64),
        (56, 57),
        (900, 700),
        *np.random.default_rng(1).integers(3, 300, (20, 2)),
    ]
    for i, (height, width) in enumerate(sizes):
        # Black beside white, so that the filter overshoots.
        Image.fromarray(noise(height, width) // 128 * 255).save(tmp_path / f"{i:02}.{('png', 'jpg')[i % 2]}")
    resized = map(transforms.Resize(resize, transforms.InterpolationMode.BICUBIC), opened(tmp_path))
    summary = assert_reads(tmp_path, cropped(resized, resize), "--filter", "bicubic", "--crop", share)
    assert summary["preprocessing"].startswith(f"resize to {resize}, centre crop 56x56, bicubic, RGB")


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ((), "resize to 256, centre crop 224x224"),
        (("--size", "30x299"), "resize to cover 34x342, centre crop 30x299"),
        (("--fit", "stretch"), "stretch to 224x224"),
        (("--fit", "letterbox"), "letterbox to 224x224 with padding 114"),
    ],
)
def test_the_line_that_statistics_files_hold_stays(mixed, model_folder, options, line):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 19]> g (float[N,3,H,W] x) => (float[N,3,H,W] y) {y = Relu(x)}'
    )
    onnx.save(model, path := model_folder / "model.onnx")
    summary = summary_of("evaluate", path, path, "--data", mixed, *options)
    assert (
        summary["data"]["preprocessing"]
        == line + ", RGB, mean 0.485 0.456 0.406, std 0.229 0.224 0.225, NCHW"
    )


def test_a_crop_share_must_make_sense(mixed, refusal_of):
    for share in ("0", "87.5", "nan"):
        assert "--crop" in refusal_of(mixed, "--crop", share)
    assert "--crop has no effect" in refusal_of(mixed, "--crop", "0.9", "--fit", "stretch")
