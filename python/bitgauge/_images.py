"""The command's image loader, as an iterable."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FLAG = re.compile(
    r"(?<![^ ])--(samples|batch|workers|size|fit|pad|mean|std|bgr|min-sqnr|max-drop"
    r"|method|percentile|exclude|verify|report|threads|mode|labels)\b"
)


def without_flags(message: str) -> str:
    """The library's messages name the command's flags, and each has a keyword of the same name here."""
    return _FLAG.sub(lambda flag: flag[1].replace("-", "_"), message)


@contextmanager
def keyword_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, RuntimeError) as error:
        if len(error.args) == 1 and isinstance(error.args[0], str):
            error.args = (without_flags(error.args[0]),)
        raise


def data_options(
    path: str | os.PathLike[str],
    samples: int | None = None,
    batch: int | None = None,
    workers: int | None = None,
    size: Any = None,
    fit: str | None = None,
    pad: int | None = None,
    mean: Any = None,
    std: Any = None,
    bgr: bool = False,
) -> Any:
    from bitgauge import _onnx

    sides, means, deviations = ([] if each is None else np.ravel(each).tolist() for each in (size, mean, std))
    counts = [("samples", samples), ("batch", batch), ("workers", workers), ("pad", pad)]
    for name, value in counts + [("size", side) for side in sides]:
        if value is not None and not isinstance(value, int | np.integer):
            raise TypeError(f"{name} must be an integer, but is {value!r}")
    return _onnx.DataOptions(Path(path), samples, batch, workers, sides, fit, pad, means, deviations, bgr)


class ImageFolder:
    """The JPEG and PNG files below `path`, as float32 arrays of shape [batch, 3, height, width].

    It can be iterated many times, always in the same order. The options are those of the command, and the
    default is ImageNet's preprocessing, one image at a time. `workers` threads decode ahead.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        batch: int | None = None,
        *,
        size: int | Sequence[int] | None = None,
        fit: str | None = None,
        pad: int | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        bgr: bool = False,
        samples: int | None = None,
        workers: int | None = None,
    ) -> None:
        from bitgauge import _onnx

        self._path = Path(path).absolute()
        self._options: dict[str, Any] = {"samples": samples, "batch": batch, "workers": workers}
        self._options |= {"size": size, "fit": fit, "pad": pad, "mean": mean, "std": std, "bgr": bgr}
        with keyword_errors():
            self._images = _onnx.Images(data_options(self._path, **self._options))

    def __len__(self) -> int:
        """The number of batches."""
        batch: int = self._options["batch"] or 1
        return (self._images.count + batch - 1) // batch

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        return (pixels for pixels, _ in self.with_files())

    def with_files(self) -> Iterator[tuple[NDArray[np.float32], list[Path]]]:
        """Each batch with the files that it came from, relative to the folder."""
        from bitgauge import _onnx

        step: Any = _onnx.ImagePass(self._images).next
        return iter(step, None)
