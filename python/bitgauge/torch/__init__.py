"""Drop-in replacements for PyTorch's observers, fake quantization and adaptive pooling."""
