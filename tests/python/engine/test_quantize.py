import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from torchvision import transforms

import bitgauge
from support.command import summary_of
from support.graphs import Graph, residual_network

pytestmark = pytest.mark.filterwarnings("ignore:quantize. the INT8 model is slower")


def written_by_command(model, data):
    summary_of("quantize", model, "--data", data, "-o", model.with_name("command.onnx"), "--verify", 0)
    return model.with_name("command.onnx").read_bytes()


def test_every_form_of_data_gives_the_model_of_the_command(model, samples, tmp_path):
    np.save(tmp_path / "data.npy", samples)
    expected, tensor = written_by_command(model, tmp_path / "data.npy"), torch.from_numpy(samples)
    forms = [
        tmp_path / "data.npy",
        samples,
        {"x": tensor},
        list(samples),
        (sample[None].astype(np.float64) for sample in samples),
        torch.utils.data.DataLoader(torch.utils.data.TensorDataset(tensor, torch.arange(12))),
    ]
    for data in forms:
        summary = bitgauge.quantize(model, data, tmp_path / "out.onnx", verify=0)
        assert (tmp_path / "out.onnx").read_bytes() == expected
        assert summary["data"]["samples"] == summary["data"]["available"] == 12


def test_an_endless_iterator_calibrates_and_verifies(model, samples, tmp_path):
    summary = bitgauge.quantize(
        model, iter(lambda: {"x": samples}, None), tmp_path / "out.onnx", samples=30, verify=17
    )
    assert (summary["data"]["samples"], summary["comparison"]["samples"]) == (30, 18)
    assert summary["comparison"]["outputs"][0]["sqnr_db"] > 20
    assert summary["comparison"]["top1_agreement"] is not None


def test_batches_are_cut_for_a_model_of_fixed_size(samples, tmp_path):
    onnx.save(residual_network(Graph(), (5, 3, 16, 16)), tmp_path / "fixed.onnx")
    np.save(tmp_path / "data.npy", samples)
    summary = bitgauge.quantize(tmp_path / "fixed.onnx", [samples], tmp_path / "out.onnx", verify=0)
    assert summary["data"]["samples"] == 12
    assert (tmp_path / "out.onnx").read_bytes() == written_by_command(
        tmp_path / "fixed.onnx", tmp_path / "data.npy"
    )


def interrupted(samples):
    yield samples
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("data", "options", "kind", "message"),
    [
        (lambda x: iter([]), {}, ValueError, "no samples"),
        (lambda x: 3, {}, TypeError, "a path or an iterable"),
        (lambda x: [x, x[:, :1]], {}, ValueError, r"\[N, 3, 16, 16\], but batch 1 of the data has \[12, 1,"),
        (lambda x: [{"image": x}], {}, ValueError, r"takes \['x'\].*\['image'\]"),
        (lambda x: [x.astype(np.uint8)], {}, TypeError, "raw pixels"),
        (lambda x: x, {"samples": 0}, ValueError, "^samples must be at least 1"),
        (lambda x: x, {"method": "best"}, ValueError, "method must be one of"),
        (interrupted, {}, KeyboardInterrupt, None),
    ],
)
def test_bad_data_leaves_the_earlier_output(model, samples, tmp_path, data, options, kind, message):
    (tmp_path / "out.onnx").write_text("earlier")
    with pytest.raises(kind, match=message):
        bitgauge.quantize(model, data(samples), tmp_path / "out.onnx", **options)
    assert (tmp_path / "out.onnx").read_text() == "earlier"


def test_an_engine_does_not_save_over_its_float_model(model, samples):
    engine = bitgauge.init_inference(model, torch.int8, calibration=samples, exclude="head")
    assert "head" in [node["name"] for node in engine.summary["float_nodes"]]
    with pytest.raises(RuntimeError, match="would replace the input"):
        engine.save(model)


@pytest.mark.parametrize("workers", [0, 3])
def test_image_folder_gives_the_pixels_of_torchvision(photos, workers):
    steps = (
        transforms.Resize(32),
        transforms.CenterCrop(28),
        transforms.ToTensor(),
        transforms.Normalize(0.5, 0.25),
    )
    expected = np.stack([transforms.Compose(steps)(Image.open(path)) for path in sorted(photos.iterdir())])
    folder = bitgauge.ImageFolder(photos, 2, size=28, mean=0.5, std=0.25, workers=workers)
    assert len(folder) == 3
    next(iter(folder))  # A pass that is abandoned does not disturb the next.
    np.testing.assert_allclose(np.concatenate(list(folder)), expected, atol=1e-6)
    assert [str(file) for _, files in folder.with_files() for file in files] == [f"{n}.png" for n in range(5)]


def test_image_folder_takes_the_size_of_the_model_it_calibrates(model, photos, tmp_path):
    bitgauge.quantize(model, bitgauge.ImageFolder(photos), tmp_path / "out.onnx", verify=0)
    assert (tmp_path / "out.onnx").read_bytes() == written_by_command(model, photos)


def test_image_folder_names_what_is_wrong(photos):
    with pytest.raises(ValueError, match=r"^batch must be at least 1"):
        bitgauge.ImageFolder(photos, 0)
    with pytest.raises(TypeError, match=r"^size must be an integer, but is 22\.5"):
        bitgauge.ImageFolder(photos, size=22.5)
    (photos / "3.png").write_bytes((photos / "3.png").read_bytes()[:200])
    with pytest.raises(RuntimeError, match=r"3\.png"):
        list(bitgauge.ImageFolder(photos))


def test_an_iterable_of_over_a_gibibyte_gets_its_second_pass(tmp_path):
    g = Graph()
    x = g.Slice(g.input(["n", 2**22, 16]), np.int64([0]), np.int64([64]), np.int64([1]))
    sizes = np.where(np.arange(16) < 2, 100, 1).astype(np.float32)
    onnx.save(g.model(g.MatMul(x, g.normal(16, 16) / sizes[:, None])), tmp_path / "model.onnx")
    batch = np.zeros((1, 2**22, 16), np.float32)
    batch[0, :64] = g.normal(64, 16) * sizes
    summary = bitgauge.quantize(
        tmp_path / "model.onnx", (batch for _ in range(5)), tmp_path / "out.onnx", verify=0
    )
    assert summary["repairs"]["second_pass"]


def test_output_kinds_are_a_dict(model, samples, tmp_path):
    summary = bitgauge.quantize(model, samples, tmp_path / "out.onnx", output_kinds={"y": "embeddings"})
    assert summary["comparison"]["outputs"][0]["kind"] == "embeddings"
    for given, error, words in (
        ("classes", TypeError, "output_kinds must be a dict"),
        ({"y": "scores"}, ValueError, "output_kinds must be"),
        ({"z": "classes"}, ValueError, "output_kinds names"),
    ):
        with pytest.raises(error, match=words):
            bitgauge.quantize(model, samples, tmp_path / "out.onnx", output_kinds=given)


def test_without_data_the_working_folder_is_not_read(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("These are no samples.")
    with pytest.warns(UserWarning, match="no data"):
        assert bitgauge.quantize(model, None, "out.onnx")["verdict"]["status"] == "unchecked"


@pytest.fixture
def wide_model(tmp_path):
    g = Graph()
    hidden = g.Tanh(g.MatMul(g.input(("n", 256), "x"), g.normal(256, 256) / 16))
    onnx.save(g.model(g.MatMul(hidden, g.normal(256, 256))), tmp_path / "wide.onnx")
    np.save(tmp_path / "data.npy", g.normal(64, 256))
    return tmp_path / "wide.onnx"


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({"bits": 4, "block": 64}, ("--bits", 4, "--block", 64)),
        ({"max_size": "120kB"}, ("--max-size", "120kB")),
        ({"max_size": 120_000}, ("--max-size", "120kB")),
    ],
)
def test_blocks_are_those_of_the_command(wide_model, tmp_path, keywords, flags):
    summary_of(
        "quantize", wide_model, "--data", tmp_path / "data.npy", "-o", tmp_path / "command.onnx", *flags
    )
    bitgauge.quantize(wide_model, np.load(tmp_path / "data.npy"), tmp_path / "out.onnx", **keywords)
    assert (tmp_path / "out.onnx").read_bytes() == (tmp_path / "command.onnx").read_bytes()
    assert (tmp_path / "out.onnx").stat().st_size <= 120_000


@pytest.mark.parametrize(
    ("keywords", "kind", "message"),
    [
        ({"bits": 5}, ValueError, "^bits must be"),
        ({"bits": "4"}, TypeError, "^bits must be an integer"),
        ({"bits": 4, "block": 7}, ValueError, "^block must be"),
        ({"max_size": "large"}, ValueError, "^max_size .*large"),
        ({"max_size": -1}, ValueError, "^max_size .*-1"),
        ({"max_size": 1e6}, TypeError, "^max_size must be an integer"),
        ({"max_size": 1000}, (ValueError, RuntimeError), "(?<!-)max_size"),
    ],
)
def test_errors_about_blocks_name_the_keywords(wide_model, tmp_path, keywords, kind, message):
    with pytest.raises(kind, match=message):
        bitgauge.quantize(wide_model, tmp_path / "data.npy", tmp_path / "out.onnx", **keywords)
