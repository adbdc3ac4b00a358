"""The Python side of `bitgauge.elementwise`: it lowers a syntax tree, and passes tensors to C++."""
