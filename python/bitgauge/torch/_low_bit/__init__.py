"""Fake quantization by group and by token, in FP8, and with learned scales."""
