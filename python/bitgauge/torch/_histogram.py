"""PyTorch's histogram observer."""

from typing import Any

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from bitgauge import _core
from bitgauge.torch import _operators
from bitgauge.torch._bridge import capsule, outside_compiler
from bitgauge.torch._observer_base import EPS, RangeObserver
from bitgauge.torch._ranks.observe import observe_histogram
from bitgauge.torch._ranks.shard import is_global
from bitgauge.torch._ranks.tally import seen_of, write_seen


class HistogramObserver(RangeObserver):
    """Equal bins over the range so far, and a greedy search for the range of least squared error."""

    _stands_for = ("observer.HistogramObserver",)
    _reduces_any_range = True
    histogram: Tensor
    #: An observer that was taken over or unpickled may lack this attribute.
    consider_full_range = False
    #: The part of the state that other ranks may hold too, as `_range()` and the counts.
    _common: tuple[Tensor, ...] | None = None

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
        *,
        consider_full_range: bool = False,
        process_group: ProcessGroup | None = None,
    ) -> None:
        super().__init__(
            dtype, qscheme, reduce_range, quant_min, quant_max, factory_kwargs, eps, is_dynamic, process_group
        )
        self._refuse_dynamic()
        _core.check_histogram(bins, upsample_rate)
        self.bins = bins
        self.upsample_rate = upsample_rate
        self.consider_full_range = consider_full_range
        # PyTorch searches for all the levels of the type, whatever quant_min and quant_max are.
        self.dst_nbins = 2 ** torch.iinfo(dtype).bits
        self.register_buffer("histogram", self.eps.new_zeros(bins, dtype=torch.float64))
        self._add_range(())

    def _observe(self, x: Tensor, eager: bool) -> None:
        state = *self._range(), self._buffers["histogram"], self.upsample_rate
        if (self._link or not eager) and is_global(x, self._link):
            outside_compiler(observe_histogram)(self, x)
        elif eager:
            _operators.observe_histogram(x, *state)
        else:
            _operators.observe_histogram_op(_operators.detached(x), *state)

    def reset_histogram(self, x: Tensor, min_val: Tensor, max_val: Tensor) -> None:
        """Starts again with this range, and counts the values of `x` that lie in it."""
        if min_val.numel() != 1 or max_val.numel() != 1:
            raise ValueError(
                "reset_histogram: min_val and max_val must each be one value, but have the shapes "
                f"{list(min_val.shape)} and {list(max_val.shape)}"
            )
        low, high = min_val.float().item(), max_val.float().item()
        if not -torch.inf < low <= high < torch.inf:
            raise ValueError(f"reset_histogram: min_val {low} to max_val {high} is not a finite range")
        if not x.is_floating_point():
            raise TypeError(f"reset_histogram: x must be a float tensor, but is {x.dtype}")
        values = x.detach().float()
        self.reset_min_max_vals()
        self._resize("min_val", (), low)
        self._resize("max_val", (), high)
        inside = values[(values >= low) & (values <= high)]
        _operators.observe_histogram(inside, *self._range(), self.histogram, self.upsample_rate)

    def reset_min_max_vals(self) -> None:
        """Forgets everything that was observed."""
        super().reset_min_max_vals()
        self._resize("histogram", (self.bins,), 0)
        self._common = None

    def _common_histogram(self) -> tuple[Tensor, ...]:
        if self._common is None:
            blank = zip((*self._range(), self.histogram), (torch.inf, -torch.inf, 0, 0), strict=True)
            self._common = tuple(torch.full_like(buffer, fill) for buffer, fill in blank)
        # Only the exchange works on it, and that is on the host.
        self._common = tuple(each.cpu() for each in self._common)
        return self._common

    def _mark_common(self) -> None:
        self._common = tuple(buffer.clone() for buffer in (*self._range(), self.histogram))

    def _tally(self) -> _core.Tally:
        low, high, _, bins = self._common or (None,) * 4
        seen = seen_of(int(self.non_finite), self.min_val, self.max_val, self.histogram)
        common = seen_of(self._common_non_finite, low, high, bins)
        return _core.Tally(_core.TallyKind.histogram, seen, common, self.upsample_rate)

    def _settle(self, merged: _core.Seen) -> None:
        write_seen(merged, *self._range(), self.histogram)
        self._common_non_finite = merged.non_finite
        self._mark_common()

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        super()._load_from_state_dict(state_dict, prefix, *args)
        if prefix + "histogram" in state_dict:
            self._mark_common()

    def _adopt(self) -> None:
        super()._adopt()
        self.histogram = self.histogram.double()

    def _chosen_range(self) -> tuple[Tensor, Tensor]:
        min_val, max_val, _ = self._range()
        counts = capsule(self._buffers["histogram"].cpu())
        low, high = _core.search_histogram(
            counts, min_val.item(), max_val.item(), self.dst_nbins, bool(self.consider_full_range)
        )
        return min_val.new_full((), low), max_val.new_full((), high)
