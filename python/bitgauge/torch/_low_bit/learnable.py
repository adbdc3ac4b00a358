"""PyTorch's fake quantizer that learns its scale and zero point (LSQ), on our kernels.

Pickles name its class. The module is imported only once a model holds PyTorch's.
"""

from typing import Any, cast

from torch import Tensor
from torch.ao.quantization._learnable_fake_quantize import _LearnableFakeQuantize as Stock

from bitgauge.torch._bridge import is_traced_inside_a_model, record_call
from bitgauge.torch._low_bit.groups import can_round
from bitgauge.torch._low_bit.lsq import observe_and_round


class LearnableFakeQuantize(Stock):
    def forward(self, X: Tensor) -> Tensor:
        if is_traced_inside_a_model(self, X):
            return cast(Tensor, record_call(self, "forward", X))
        if not can_round(X):
            return cast(Tensor, super().forward(X))
        return observe_and_round(self, X, cast(Any, self.static_enabled), clamps_scale=True)
