"""Reading and preprocessing photographs on one thread, beside Pillow and torchvision."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx.parser
import torch
from PIL import Image
from torchvision import transforms

from bench.harness import Row, images, race, speed_row

# It does next to nothing, so that the command's time is the reader's.
MODEL = """
<ir_version: 9, opset_import: ["": 19]>
means (float[N, 3, 224, 224] x) => (float[N, 3, 1, 1] y) { y = GlobalAveragePool(x) }
"""


def compare(model: Path, folder: Path) -> Row:
    paths = [path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg")]
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    transform = transforms.Compose(
        [*steps, transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
    )
    command = ["bitgauge", "evaluate", model, model, "--data", folder, "--workers", "0", "--threads", "1"]

    def peer() -> None:
        for path in paths:
            transform(Image.open(path).convert("RGB"))

    times = race(
        {
            "ours": lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True),
            "peer": peer,
        },
        rounds=3,
    )
    case = f"{len(paths)} {folder.name} photographs"
    return speed_row(case, times["ours"], times["peer"], note="ours is the whole command")


def run(full: bool) -> Iterator[Row]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch) / "means.onnx"
            onnx.save(onnx.parser.parse_model(MODEL), model)
            for part in ("calibration", "evaluation"):
                yield compare(model, images(part))
    finally:
        torch.set_num_threads(threads)
