"""What torch.compile calls while it traces. It stands apart because it imports Dynamo, which is slow."""

import torch

from bitgauge._compiler.function import BY_KEY


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def describe(key: str) -> tuple[str, bool]:
    """A function's IR, and whether it returns a tuple. Dynamo runs this, and does not trace it."""
    function = BY_KEY[key]
    return function.ir(), function._returns_tuple
