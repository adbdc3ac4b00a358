"""Sound comes out as from soundfile, as its formula says, and as from transformers' feature extractors."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
import transformers
from onnx import helper, numpy_helper
from PIL import Image

from bench.process import measure
from support.command import FEW_THREADS, bitgauge, refusal, summary_of

RATE = 16000
AT_RATE = ("--rate", RATE)
NO_PYTHON = "/no/python"
FORMATS = {
    "16.wav": {},
    "24.wav": {"subtype": "PCM_24"},
    "8.wav": {"subtype": "PCM_U8"},
    "float.wav": {"subtype": "FLOAT"},
    "mu-law.wav": {"subtype": "ULAW"},
    "rf64.wav": {"format": "RF64"},
    "a.flac": {},
    "vorbis.ogg": {},
    "a.opus": {"format": "OGG", "subtype": "OPUS"},
    "a.mp3": {},
}


@pytest.fixture(autouse=True)
def clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clips").mkdir()


def tones(seconds, rate=RATE, seed=0):
    """The same signal at any rate of 8 kHz or more. It fades in and out, so it has no edges to ring."""
    time = np.arange(round(seconds * rate)) / rate
    pitches = np.random.default_rng(seed).uniform(100, 3000, (5, 1))
    return np.float32(np.sin(2 * np.pi * pitches * time).sum(0) * np.sin(np.pi * time / seconds) ** 2 / 6)


def save(name, values, rate=RATE, **options):
    soundfile.write(f"clips/{name}", values, rate, **options)
    return Path("clips", name)


def save_exactly(*seconds):
    waveforms = [tones(length, seed=seed) for seed, length in enumerate(seconds)]
    for number, waveform in enumerate(waveforms):
        save(f"{number}.wav", waveform, subtype="FLOAT")
    return waveforms


def decoded(path):
    with soundfile.SoundFile(path) as file:
        return file.read(dtype="float32", always_2d=True).mean(1)


def padded(waveforms, length=None):
    length = length or max(map(len, waveforms))
    return np.stack([np.pad(each, (0, length - len(each))) for each in waveforms])


def save_model(name, inputs, values=None):
    """`inputs` has a type and a shape for each name. It returns 1 + max |inputs - values|, or 1."""
    declared = [
        helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        for key, (dtype, shape) in inputs.items()
    ]
    constants = {"flat": np.array([-1]), "one": np.ones(1)}
    nodes = [helper.make_node("Identity", ["one"], ["y"])]
    if values is not None:
        constants["values"] = values
        nodes = [
            *(helper.make_node("Cast", [key], [f"{key}.1"], to=onnx.TensorProto.DOUBLE) for key in inputs),
            *(helper.make_node("Reshape", [f"{key}.1", "flat"], [f"{key}.2"]) for key in inputs),
            helper.make_node("Concat", [f"{key}.2" for key in inputs], ["all"], axis=0),
            helper.make_node("Sub", ["all", "values"], ["errors"]),
            helper.make_node("Abs", ["errors"], ["distances"]),
            helper.make_node("ReduceMax", ["distances"], ["largest"]),
            helper.make_node("Add", ["largest", "one"], ["y"]),
        ]
    result = helper.make_tensor_value_info("y", onnx.TensorProto.DOUBLE, [1])
    constants = [numpy_helper.from_array(value, key) for key, value in constants.items()]
    graph = helper.make_graph(nodes, name, declared, [result], constants)
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)]), name)
    return name


def assert_gives(expected, *flags, shapes=None, data="clips", within=1e-9):
    """The samples must make the one batch `expected`, an array or one for each input."""
    arrays = expected if isinstance(expected, dict) else {"x": expected}
    inputs = {key: (it.dtype, (shapes or {}).get(key, [None] * it.ndim)) for key, it in arrays.items()}
    values = np.concatenate([each.astype(np.float64).ravel() for each in arrays.values()])
    models = save_model("one.onnx", inputs), save_model("distance.onnx", inputs, values)
    done = bitgauge("evaluate", *models, "--data", data, "--json", *flags)
    assert (done.returncode, done.stderr) == (0, "")
    summary = json.loads(done.stdout)
    assert 10 ** (-summary["comparison"]["outputs"][0]["sqnr_db"] / 20) <= within
    return summary["data"]


def refused(*flags, data="clips", inputs=None):
    model = save_model("model.onnx", inputs or {"x": ("float32", ["N", "T"])})
    return refusal("evaluate", model, model, "--data", data, *flags)


def save_linear(length):
    """A classifier whose scores are the mean of the sound, and minus that."""
    weight = np.float32([[1, -1]] * length) / length
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        "linear",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["N", length])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["N", 2])],
        [numpy_helper.from_array(np.float32(weight), "w")],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
    onnx.save(model, "linear.onnx")
    return "linear.onnx"


def test_every_format_without_python(monkeypatch):
    monkeypatch.setenv("BITGAUGE_PYTHON", NO_PYTHON)
    stereo = np.stack([tones(0.7), tones(0.7, seed=1)], 1)
    paths = [save(name, stereo, **options) for name, options in FORMATS.items()]
    paths.append(save("six.WAV", np.tile(stereo, 3)))
    paths.append(save("no-suffix", stereo, format="FLAC"))
    for stray in ("._16.wav", "transcripts.txt", "voice.m4a"):
        Path("clips", stray).write_text("not sound")
    expected = padded([decoded(path) for path in sorted(paths)])
    summary = assert_gives(expected, *AT_RATE, "--batch", len(paths), within=1e-6)
    assert (summary["kind"], summary["skipped_files"]) == ("sound", 3)
    assert (
        summary["preprocessing"] == "16000 Hz, one channel, windows of up to 30 s, the waveform from -1 to 1"
    )


def test_any_rate_gives_the_same_signal_and_no_aliases():
    rates = (8000, 11025, 22050, 44100, 44101, 96000)
    for rate in rates:
        too_high = np.sin(2 * np.pi * 9000 / rate * np.arange(rate)) * np.hanning(rate) / 6 * (rate > 18000)
        save(f"{rate}.wav", tones(1, rate) + too_high, rate, subtype="FLOAT")
    assert_gives(np.stack([tones(1)] * len(rates)), *AT_RATE, "--batch", len(rates), within=1e-5)


def test_resampled_windows_have_no_seams():
    save("a.wav", tones(6, 44100), 44100, subtype="FLOAT")
    expected = padded(np.split(tones(6), range(7001, 6 * RATE, 7001)))
    assert_gives(expected, *AT_RATE, "--batch", 14, shapes={"x": ["N", 7001]}, within=1e-5)


@pytest.mark.parametrize("name", ["a.flac", "vorbis.ogg", "a.opus", "a.mp3"])
def test_seeking_gives_what_reading_through_does(name):
    whole = decoded(save(name, tones(8), **FORMATS[name])).reshape(8, RATE)
    flags = ("--samples", 3, "--batch", 3)
    summary = assert_gives(whole[[0, 2, 5]], *AT_RATE, *flags, shapes={"x": ["N", RATE]}, within=1e-6)
    assert summary["available"] == 8


def test_long_clips_are_cut_and_short_ones_padded():
    rate = 1000
    noise = np.float32(np.random.default_rng(0).uniform(-1, 1, 61 * rate))
    for name, length in {"a": 60_999, "b": 31_000, "c": 1}.items():
        save(f"{name}.wav", noise[:length], rate, subtype="FLOAT")
    windows = [noise[:30_000], noise[30_000:60_000], noise[:30_000], noise[30_000:31_000], noise[:1]]
    lengths = np.array([30_000, 30_000, 30_000, 1000, 100])
    mask = np.arange(30_000) < lengths[:, None]
    assert_gives({"x": padded(windows), "attention_mask": mask}, "--rate", rate, "--batch", 5)
    assert_gives(
        {"x": padded([noise[:1]], 100), "length": np.int32([100])}, "--rate", rate, data="clips/c.wav"
    )


@pytest.mark.parametrize("shape", [["T"], [1, "T"], ["N", 1, "T"], ["N", "T", 1], ["N", "C", "T"]], ids=str)
def test_layouts(shape):
    (waveform,) = save_exactly(0.2)
    expected = waveform.reshape([-1 if axis == "T" else 1 for axis in shape])
    assert_gives(expected.astype(np.float16), *AT_RATE, shapes={"x": shape})


def test_a_fixed_batch_is_filled_with_repeats():
    first, second = save_exactly(0.2, 0.3)
    inputs = {"x": ("float32", [3, "T"]), "lengths": ("int64", [3])}
    expected = {"x": padded([first, second, first]), "lengths": np.array([3200, 4800, 3200])}
    assert_gives(expected, *AT_RATE, shapes={key: shape for key, (_, shape) in inputs.items()})
    assert "leave --batch out" in refused(*AT_RATE, "--batch", 2, inputs=inputs)


def test_shards_and_workers_change_nothing():
    save_exactly(3, 0.5, 9, 2)
    model, common = save_linear(1600), ("--data", "clips", *AT_RATE, "--batch", 3)
    for index in range(2):
        summary_of(
            "calibrate", model, *common, "--shard", f"{index}/2", "--workers", 3, "-o", f"{index}.stats"
        )
    summary_of("quantize", model, "--stats", "0.stats", "1.stats", "--verify", 0, "-o", "shards.onnx")
    data = summary_of("quantize", model, *common, "--workers", 0, "--verify", 0, "-o", "whole.onnx")["data"]
    assert (data["samples"], data["available"]) == (128, 145)
    assert Path("shards.onnx").read_bytes() == Path("whole.onnx").read_bytes()


def test_windows_share_the_label_of_their_clip():
    for name, level, windows in (("1", 0.5, 3), ("10", -0.5, 4), ("2", -0.5, 1)):
        save(f"{name}.wav", np.full(1600 * windows, level))
    Path("labels.csv").write_text("file,label\n2,0\n10,1\n1,0\n")
    model = save_linear(1600)
    summary = summary_of("evaluate", model, model, "--data", "clips", *AT_RATE, "--labels", "labels.csv")
    assert summary["comparison"]["float_accuracy"] == 7 / 8


def test_an_hour_takes_the_memory_of_minutes():
    minute = np.tile(tones(1, 8000), 60)
    model, peaks = save_linear(RATE), []
    for minutes in (3, 60):
        with soundfile.SoundFile("a.wav", "w", 8000, 1, "PCM_U8") as file:
            for _ in range(minutes):
                file.write(minute)
        command = ["bitgauge", "calibrate", model, "--data", "a.wav", "-o", "a.stats", *AT_RATE, *FEW_THREADS]
        peaks.append(measure(command).peak_mb)
    assert peaks[1] < peaks[0] + 10


def without_xing(path):
    content = path.read_bytes()
    path.write_bytes(content[content.index(content[:2], 100) :])


def test_files_that_state_no_length():
    for name, length in {"ffmpeg": 0xFFFFFFFF, "sox": 0x7FFFF000}.items():
        path = save(f"{name}.wav", tones(1))
        content = bytearray(path.read_bytes())
        struct.pack_into("<I", content, 4, min(length + 36, 0xFFFFFFFF))
        struct.pack_into("<I", content, 40, length)
        path.write_bytes(content)
    path = save("pipe.flac", tones(1))
    whole, content = decoded(path), bytearray(path.read_bytes())
    content[22:26] = bytes(4)
    path.write_bytes(content)
    path = save("z.mp3", tones(1), bitrate_mode="CONSTANT", compression_level=0.5)
    without_xing(path)
    tag = b"ID3\4\0\0\0\0\1\0" + bytes(128)
    path.write_bytes(tag + bytes(50) + path.read_bytes() + bytes(900))
    expected = [decoded("clips/ffmpeg.wav"), whole, decoded("clips/sox.wav"), decoded(path)]
    assert_gives(padded(expected), *AT_RATE, "--batch", 4, within=1e-6)


def test_an_mp3_file_without_a_length_is_read_to_its_end():
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, RATE)
    path = save("a.mp3", np.concatenate([noise, np.zeros(4 * RATE), tones(1)]))
    without_xing(path)
    assert soundfile.info(path).frames < 5 * RATE
    model = save_linear(RATE)
    assert summary_of("evaluate", model, model, "--data", path, *AT_RATE)["data"]["available"] == 6


@pytest.mark.parametrize("name", ["16.wav", "rf64.wav", "a.flac", "vorbis.ogg", "a.opus", "a.mp3"])
def test_a_truncated_file_is_named_even_if_it_is_not_sampled(name):
    save("0.wav", tones(1))
    path = save(name, tones(3), **FORMATS[name])
    content = path.read_bytes()
    for length in (3, 30, len(content) * 2 // 3, len(content) - 9):
        path.write_bytes(content[:length])
        assert f'"{path}" is truncated' in refused(*AT_RATE, "--samples", 1)


def test_other_bad_files():
    def message(path):
        return refused(*AT_RATE, data=path).removeprefix(f'bitgauge: "{path}" ')

    Path("empty.mp3").touch()
    assert message("empty.mp3") == "is empty\n"
    Path("page.wav").write_text("<html>Not found</html>")
    assert message("page.wav").startswith("is truncated, damaged, or not WAV")
    assert message(save("none.wav", np.zeros(0))) == "holds no sound\n"
    assert message(save("slow.wav", np.zeros(9), 999)).startswith("has a rate of 999 Hz")
    for value in (np.nan, np.inf):
        path = save("nan.wav", np.append(tones(2), value), subtype="FLOAT")
        assert message(path) == "holds a NaN or an infinity after 2 s\n"
    path = save("hole.flac", tones(9))
    content = bytearray(path.read_bytes())
    content[9000:9100] = bytes(100)
    path.write_bytes(content)
    assert message(path).startswith("is damaged")


def test_a_format_that_cannot_be_read_gets_advice():
    Path("clips/memo.m4a").write_bytes(b"\0\0\0\x20ftypM4A ")
    Path("clips/memo.txt").write_text("what was said\n")
    for data in ("clips", "clips/memo.m4a"):
        assert '"clips/memo.m4a": sound must be WAV, FLAC, Ogg or MP3; convert' in refused(
            *AT_RATE, data=data
        )


def test_flags_and_models_that_do_not_fit():
    save_exactly(0.2)
    assert "give --rate" in refused()
    assert "--rate must be from 1000" in refused("--rate", 16)
    assert "--mean is for images" in refused(*AT_RATE, "--mean", 0)
    np.save("a.npy", np.zeros((1, 9), np.float32))
    Image.new("RGB", (9, 9)).save("a.png")
    for data in ("a.npy", "a.png"):
        assert "--rate is for sound" in refused(*AT_RATE, data=data)
    for name, shape in (("x", ["N", 80, 3000]), ("input_features", ["N", "F", "T"])):
        assert "put the model's preprocessor_config.json beside" in refused(inputs={name: ("float32", shape)})
    waveform = {"x": ("float32", ["N", "T"])}
    assert 'input "speaker" of type int64' in refused(*AT_RATE, inputs=waveform | {"speaker": ("int64", [])})
    assert "limit for one sample is 600 s" in refused(*AT_RATE, inputs={"x": ("float32", [1, 10**7])})


def extracted(extractor, waveforms, **options):
    return dict(extractor(waveforms, sampling_rate=RATE, return_tensors="np", **options))


def test_whisper_gets_its_log_mel_in_chunks():
    extractor = transformers.WhisperFeatureExtractor(chunk_length=2)
    extractor.save_pretrained(".")
    short, long = save_exactly(0.5, 3.5)
    expected = extracted(extractor, [short, long[: 2 * RATE], long[2 * RATE :]])
    # With PyTorch, as here, transformers computes the spectrum in float32, and without it in float64.
    summary = assert_gives(expected, "--batch", 3, shapes={"input_features": ["N", 80, 200]}, within=1e-3)
    assert summary["preprocessing"] == (
        "16000 Hz, one channel, windows of up to 2 s, WhisperFeatureExtractor of preprocessor_config.json"
    )
    message = refused(inputs={"mel": ("float32", ["N", 128, 200])})
    assert 'input "mel" needs shape [N, 128, 200], but WhisperFeatureExtractor' in message
    assert "gives [1, 80, 200]" in message


@pytest.mark.parametrize("length", [None, 12_345])
def test_wav2vec2_is_normalised_without_its_padding(length):
    extractor = transformers.Wav2Vec2FeatureExtractor()
    Path("processor_config.json").write_text(json.dumps({"feature_extractor": extractor.to_dict()}))
    padding = {"padding": "max_length", "max_length": length} if length else {"padding": True}
    found = extracted(extractor, save_exactly(0.3, 0.6), return_attention_mask=True, **padding)
    expected = {"attention_mask": np.int64(found["attention_mask"]), "speech": found["input_values"]}
    summary = assert_gives(expected, "--batch", 2, shapes=dict.fromkeys(expected, ("N", length)))
    assert summary["preprocessing"].endswith("Wav2Vec2FeatureExtractor of processor_config.json")


@pytest.mark.filterwarnings("ignore:At least one mel filter")
def test_ast_sees_all_of_a_long_clip():
    extractor = transformers.ASTFeatureExtractor(max_length=98)
    extractor.save_pretrained(".")
    (waveform,) = save_exactly(1.9)
    assert_gives(extracted(extractor, np.split(waveform, [15_920])), "--batch", 2, within=1e-5)


def test_a_fixed_number_of_frames_sets_the_window():
    extractor = transformers.SeamlessM4TFeatureExtractor()
    extractor.save_pretrained(".")
    (waveform,) = save_exactly(1.9)
    # 100 frames of 400 values, 160 apart, stacked in pairs; one value more would begin another frame.
    window = 400 + 160 * 100 - 1
    found = extracted(extractor, list(padded(np.split(waveform, [window]))))
    assert_gives({"x": found["input_features"]}, "--batch", 2, shapes={"x": ["N", 50, 160]}, within=1e-5)


def test_a_configuration_is_followed_or_refused(monkeypatch):
    save_exactly(0.2)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(".")
    assert "--rate is 8000, but the feature extractor" in refused("--rate", 8000)
    inputs = {"input_values": ("float32", ["N", "T"]), "speaker": ("float32", ["N", 8])}
    assert 'gives input_values, but the model also needs "speaker"' in refused(inputs=inputs)

    configuration = Path("preprocessor_config.json")
    shutil.copy(configuration, "good.json")
    for text, cause in {
        '{"feature_extractor_type": "Unheard", "sampling_rate": 16000}': "cannot use the feature extractor",
        '{"image_processor_type": "ViTImageProcessor"}': "describes the preprocessing of images",
        '{"feature_extractor_type": "Wav2': "is not valid JSON",
    }.items():
        configuration.write_text(text)
        message = refused(*AT_RATE)
        assert cause in message
        assert configuration.name in message
    shutil.copy("good.json", configuration)
    monkeypatch.setenv("BITGAUGE_PYTHON", NO_PYTHON)
    assert "bitgauge[hub]" in refused(*AT_RATE)
