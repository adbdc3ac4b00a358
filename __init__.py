"""The Python side of `bitgauge.elementwise`: lowering a syntax tree, and passing tensors to the C++ compiler."""
