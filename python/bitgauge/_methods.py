"""The ways to choose a range from a sketch, for NumPy's observer and PyTorch's."""

from typing import Literal

Method = Literal["mse", "percentile", "entropy", "minmax"]
