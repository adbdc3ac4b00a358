"""The preprocessing that lies beside a model gives the same bits as transformers and timm."""

import json

import numpy as np
import pytest
import timm
import transformers
from PIL import Image

#: As Optimum declares them.
DYNAMIC = ["batch_size", "num_channels", "height", "width"]
SIZES = [(61, 90), (131, 77), (40, 40), (50, 173), (48, 67)]
HALVES = {"image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]}
CLASSES = ["Beit", "Bit", "Blip", "ChineseCLIP", "CLIP", "ConvNext", "DeiT", "DPT", "Levit", "MobileNetV1"]
CLASSES += ["MobileNetV2", "MobileViT", "PoolFormer", "Pvt", "Segformer", "Siglip", "ViT"]
CLASSES += ["ConditionalDetr", "DeformableDetr", "Detr", "OwlViT", "RTDetr", "Yolos"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for i, size in enumerate(SIZES):
        pixels = np.random.default_rng(i).integers(0, 256, (*size, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"{i}.{('png', 'jpg')[i % 2]}")
    return folder


@pytest.fixture
def publish(model_folder):
    def write(settings, name="preprocessor_config.json"):
        (model_folder / name).write_text(settings if isinstance(settings, str) else json.dumps(settings))

    return write


def opened(path):
    return [Image.open(each) for each in ([path] if path.is_file() else sorted(path.iterdir()))]


def processed(kind, settings, path):
    processor = getattr(transformers, f"{kind}ImageProcessorPil").from_dict(settings)
    return processor(opened(path), return_tensors="np")


def named(kind, **settings):
    return {"image_processor_type": f"{kind}ImageProcessor", **settings}


@pytest.mark.parametrize("kind", CLASSES)
def test_the_defaults_of_each_class(photos, publish, assert_reads, kind):
    publish(named(kind))
    expected = processed(kind, {}, photos / "0.png")["pixel_values"]
    summary = assert_reads(photos / "0.png", expected, shape=DYNAMIC)
    assert summary["preprocessing"].startswith("preprocessor_config.json: ")


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ViT", {"size": 48, "resample": 3, "do_convert_rgb": None}),
        ("ViT", {"size": [30, 48], "do_rescale": False, "image_mean": [120, 110, 100], "image_std": 60}),
        ("ViT", {"size": 48, "rescale_factor": 1 / 127.5, "do_normalize": None}),
        ("DeiT", {"size": 51, "crop_size": 44}),
        ("Beit", {"size": 48, "do_center_crop": True, "crop_size": 41, "do_reduce_labels": True}),
        ("ConvNext", {"size": 44, "crop_pct": 0.9}),
        ("CLIP", {"size": 45, "crop_size": {"height": 40, "width": 44}}),
        ("CLIP", {"do_resize": False, "crop_size": 57}),
        ("MobileViT", {"size": 45, "crop_size": 52, "do_flip_channels": True, "do_normalize": True}),
        ("Segformer", {"size": 40, "do_center_crop": True, "crop_size": 30}),
        ("Levit", {"size": 44, "crop_size": 44}),
        ("PoolFormer", {"size": {"height": 40, "width": 50}, "crop_size": [40, 50]}),
        ("DPT", {"size": 50, "ensure_multiple_of": 14}),
        ("Detr", {"size": 48, "max_size": 70}),
        ("Detr", {"size": {"max_height": 50, "max_width": 60}, "pad_size": {"height": 64, "width": 62}}),
        ("Yolos", {"size": {"shortest_edge": 77, "longest_edge": 140}}),
        ("RTDetr", {"size": {"height": 40, "width": 48}, "do_pad": False, "pad_size": None}),
    ],
)
def test_settings(photos, publish, assert_reads, kind, settings):
    publish({"feature_extractor_type": f"{kind}FeatureExtractor", **settings})
    assert_reads(photos, processed(kind, settings, photos)["pixel_values"], shape=DYNAMIC)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("DPT", {"size": 70, "keep_aspect_ratio": True, "ensure_multiple_of": 14}), ("Siglip", {"size": 33})],
)
def test_sizes_that_vary_without_padding(photos, publish, assert_reads, refusal_of, kind, settings):
    publish(named(kind, **settings))
    for path in sorted(photos.iterdir())[:3]:
        assert_reads(path, processed(kind, settings, path)["pixel_values"], shape=DYNAMIC)
    assert "--batch 1" in refusal_of(photos, "--batch", 2)


def test_the_pixel_mask(photos, publish, assert_reads):
    publish(settings := named("Detr", size={"shortest_edge": 40, "longest_edge": 64}))
    feed = dict(processed("Detr", settings, photos))
    assert feed["pixel_mask"].shape == (5, 64, 64)
    assert_reads(
        photos, feed, shape={"pixel_values": DYNAMIC, "pixel_mask": ["batch_size", "height", "width"]}
    )
    coarse = {"pixel_values": feed["pixel_values"], "pixel_mask": feed["pixel_mask"][:, ::4, ::2]}
    assert_reads(photos, coarse, shape={"pixel_values": DYNAMIC})


def test_a_file_that_names_no_class(photos, publish, assert_reads, refusal_of):
    publish(settings := {"size": 48, **HALVES})
    assert_reads(photos, processed("ViT", settings, photos)["pixel_values"], shape=DYNAMIC)
    publish(settings := {**settings, "crop_size": 40, "do_center_crop": True})
    assert "names no class" in refusal_of(photos)
    publish({"model_type": "dinov2"}, "config.json")
    assert_reads(photos, processed("Bit", settings, photos)["pixel_values"], shape=DYNAMIC)


def test_a_processors_section_goes_first(photos, publish, assert_reads):
    publish(named("ViT", size=30))
    publish({"processor_class": "TrOCRProcessor"}, "processor_config.json")
    assert_reads(photos, processed("ViT", {"size": 30}, photos)["pixel_values"], shape=DYNAMIC)
    publish({"image_processor": named("Blip", size=36)}, "processor_config.json")
    summary = assert_reads(photos, processed("Blip", {"size": 36}, photos)["pixel_values"], shape=DYNAMIC)
    assert summary["preprocessing"].startswith(
        "processor_config.json: stretch to 36x36, bicubic, RGB, mean 0.48"
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"input_size": [3, 45, 45], "crop_pct": 0.95, "interpolation": "bicubic", "test_crop_pct": 1.0},
        {"input_size": [3, 30, 41], "crop_mode": "squash", "interpolation": "bilinear", "mean": [0.5] * 3},
        {"input_size": [1, 32, 32], "mean": [0.4], "std": [0.3], "crop_pct": None},
    ],
)
def test_timm(photos, publish, assert_reads, settings):
    publish({"architecture": "resnet18", "pretrained_cfg": settings}, "config.json")
    transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=settings))
    mode = "L" if settings["input_size"][0] == 1 else "RGB"
    expected = np.stack([transform(image.convert(mode)).numpy() for image in opened(photos)])
    assert assert_reads(photos, expected, shape=DYNAMIC)["preprocessing"].startswith("config.json: ")


def test_another_programs_config_is_left_alone(photos, publish, assert_reads):
    publish("not JSON", "config.json")
    expected = np.stack([image.resize((20, 20), Image.BILINEAR) for image in opened(photos)])
    assert_reads(photos, expected, "--fit", "stretch")


@pytest.mark.parametrize(
    ("flags", "changes"),
    [
        (("--size", "20"), {"size": 25, "crop_size": 20}),
        (("--crop", "0.5"), {"size": 80}),
        (("--fit", "crop"), {}),
        (("--fit", "stretch"), {"size": [40, 40]}),
        (("--filter", "bilinear"), {"resample": 2}),
        (("--mean", "0.25"), {"image_mean": 0.25}),
        (("--std", "2"), {"image_std": 2}),
    ],
)
def test_a_flag_overrides_one_setting(photos, publish, assert_reads, flags, changes):
    publish(settings := named("CLIP", size=50, crop_size=40))
    expected = processed("CLIP", settings | changes, photos)["pixel_values"]
    assert "overridden" in assert_reads(photos, expected, *flags, shape=DYNAMIC)["preprocessing"]


def test_a_fixed_size_that_differs_needs_the_flag(photos, publish, assert_reads, refusal_of):
    for kind in ("ViT", "Detr"):
        publish(named(kind))
        assert "--size 32x40" in refusal_of(photos, shapes={"x": [1, 3, 32, 40]})
        expected = processed(kind, {"size": {"height": 32, "width": 40}}, photos)["pixel_values"]
        assert_reads(photos, expected, "--size", "32x40")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (named("LlavaNext"), "LlavaNextImageProcessor"),
        (named("CLIP", do_image_splitting=True), "do_image_splitting"),
        ({"feature_extractor_type": "WhisperFeatureExtractor", "sampling_rate": 16000}, "sound"),
        (named("ViT", size="large"), '"size"'),
        (named("ViT", size=10**9), "16384"),
        (named("ViT", image_std=[0, 1, 1]), "image_std"),
        (json.dumps(named("ViT"))[:-3], "not valid JSON"),
        ("", "empty"),
        ("[" * 100_000, "nested"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_followed_is_an_error(photos, publish, refusal_of, settings, cause):
    publish(settings)
    message = refusal_of(photos, "--mean", 0)
    for part in ("preprocessor_config.json", cause, "--size, --fit, --filter, --std,", "arrays"):
        assert part in message


def test_flags_can_stand_in_for_it(photos, publish, assert_reads, refusal_of):
    expected = processed("ViT", {"size": 32}, photos)["pixel_values"]
    publish(named("ViT", size=32, resample=1))
    assert "--filter" in refusal_of(photos)
    assert_reads(photos, expected, "--filter", "bilinear")
    publish(named("LlavaNext"))
    assert_reads(
        photos, expected, "--fit", "stretch", "--filter", "bilinear", "--mean", "0.5", "--std", "0.5"
    )
