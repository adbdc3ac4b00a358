"""PyTorch's histogram observer."""

from typing import Any

import torch
from torch import Tensor

from bitgauge import _core
from bitgauge.torch import _operators
from bitgauge.torch._bridge import capsule, is_eager
from bitgauge.torch._observer_base import EPS, RangeObserver


class HistogramObserver(RangeObserver):
    """Equal bins over the range so far, and a greedy search for the range of least squared error."""

    _stands_for = ("observer.HistogramObserver",)
    histogram: Tensor

    def __init__(
        self,
        bins: int = 2048,
        dtype: torch.dtype = torch.quint8,
        qscheme: torch.qscheme = torch.per_tensor_affine,
        reduce_range: bool = False,
        quant_min: int | None = None,
        quant_max: int | None = None,
        factory_kwargs: dict[str, Any] | None = None,
        eps: float = EPS,
        is_dynamic: bool = False,
        upsample_rate: int = 16,
    ) -> None:
        super().__init__(dtype, qscheme, reduce_range, quant_min, quant_max, factory_kwargs, eps, is_dynamic)
        self._refuse_dynamic()
        _core.check_histogram(bins, upsample_rate)
        self.bins = bins
        self.upsample_rate = upsample_rate
        # PyTorch searches for all the levels of the type, whatever quant_min and quant_max are.
        self.dst_nbins = 2 ** torch.iinfo(dtype).bits
        self.register_buffer("histogram", self.eps.new_zeros(bins, dtype=torch.float64))
        self._add_range(())

    def forward(self, x_orig: Tensor) -> Tensor:
        """Observes the tensor and returns it."""
        state = *self._range(), self._buffers["histogram"], self.upsample_rate
        if is_eager(x_orig):
            _operators.observe_histogram(x_orig, *state)
        else:
            _operators.observe_histogram_op(_operators.detached(x_orig), *state)
        return x_orig

    def reset_min_max_vals(self) -> None:
        """Forgets everything that was observed."""
        super().reset_min_max_vals()
        self._resize("histogram", (self.bins,), 0)

    def _adopt(self) -> None:
        super()._adopt()
        self.histogram = self.histogram.double()

    def _chosen_range(self) -> tuple[Tensor, Tensor]:
        min_val, max_val, _ = self._range()
        counts = capsule(self._buffers["histogram"])
        low, high = _core.search_histogram(counts, min_val.item(), max_val.item(), self.dst_nbins)
        return min_val.new_full((), low), max_val.new_full((), high)
