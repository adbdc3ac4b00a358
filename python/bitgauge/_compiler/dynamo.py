"""What torch.compile calls while it traces. It stands apart because it imports Dynamo, which is slow."""

import torch

from bitgauge._compiler.callee import BY_KEY, Options


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def describe(key: str, options: Options) -> tuple[str, bool]:
    """A function's IR, and whether it returns a tuple. Dynamo runs this, and does not trace it."""
    function = BY_KEY[key]._variant(options)
    return function._lowered().ir(), function._returns_tuple
