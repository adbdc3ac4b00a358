"""Finds the observers that see only weights, which data parallelism keeps the same on every rank."""

from collections.abc import Iterator

import torch


def _uses_in_graph(model: torch.fx.GraphModule) -> Iterator[tuple[torch.nn.Module, bool]]:
    """Each module that the graph calls, and whether that call depends on attributes alone."""
    constant: set[torch.fx.Node] = set()
    for node in model.graph.nodes:
        if node.op == "get_attr" or (node.all_input_nodes and constant.issuperset(node.all_input_nodes)):
            constant.add(node)
        if node.op == "call_module":
            yield model.get_submodule(node.target), node in constant


def weight_observers(model: torch.nn.Module) -> set[torch.nn.Module]:
    """With their fake quantizers. One that is shared with an activation is not among them."""
    uses: list[tuple[torch.nn.Module, bool]] = []
    for parent in model.modules():
        if isinstance(parent, torch.fx.GraphModule):
            uses += _uses_in_graph(parent)
        # The name that all of PyTorch's modules for quantization-aware training use.
        if (quantizer := parent._modules.get("weight_fake_quant")) is not None:
            uses.append((quantizer, True))
    found: dict[bool, set[torch.nn.Module]] = {True: set(), False: set()}
    for module, is_weight in uses:
        if hasattr(module, "calculate_qparams"):
            found[is_weight].update(module.modules())
    return found[True] - found[False]
