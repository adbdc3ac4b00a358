"""torchao's fake quantizer that learns its scale and zero point (LSQ), on our kernels.

Pickles name its class. The module is imported only once a model holds torchao's.
"""

from typing import cast

from torch import Tensor
from torchao.quantization.pt2e import learnable_fake_quantize as stock

from bitgauge.torch._bridge import is_traced_inside_a_model, record_call
from bitgauge.torch._low_bit.groups import can_round
from bitgauge.torch._low_bit.lsq import observe_and_round


class LearnableFakeQuantize(stock.LearnableFakeQuantize):  # type: ignore[misc]
    def forward(self, X: Tensor) -> Tensor:
        if is_traced_inside_a_model(self, X):
            return cast(Tensor, record_call(self, "forward", X))
        # The first call makes the parameters.
        if not (self._initialized and can_round(X)):
            return cast(Tensor, super().forward(X))
        return observe_and_round(self, X, self.observer_enabled, clamps_scale=False)
