"""Small networks with the faults of real ones: outlier channels, uneven channels, masks and padding."""

import numpy as np

WIDTH, HEADS, WORDS = 64, 4, 1100


def linear(g, x, inputs, outputs, name=None, rows=1):
    """`rows` scales the weights of each input channel."""
    weight = g.normal(inputs, outputs, scale=inputs**-0.5) * np.float32(rows).reshape(-1, 1)
    return g.Add(g.MatMul(x, weight, name=name), g.normal(outputs, scale=0.1))


def outliers(size=60):
    gains = np.ones(WIDTH, np.float32)
    gains[[3, 40]] = size
    return gains


def layer_norm(g, x, gains, spelled_out=False):
    offset = g.normal(WIDTH, scale=0.1)
    if not spelled_out:
        return g.LayerNormalization(x, gains, offset)
    centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
    variance = g.ReduceMean(g.Pow(centred, np.float32(2)), axes=[-1])
    return g.Add(g.Mul(g.Div(centred, g.Sqrt(g.Add(variance, np.float32(1e-5)))), gains), offset)


def attention(g, x, mask, rows=1):
    def heads(name, order):
        split = g.Reshape(linear(g, x, WIDTH, WIDTH, name, rows), np.int64([0, 0, HEADS, WIDTH // HEADS]))
        return g.Transpose(split, perm=order)

    scores = g.MatMul(heads("query", [0, 2, 1, 3]), heads("key", [0, 2, 3, 1]), name="scores")
    weights = g.Softmax(g.Add(g.Mul(scores, np.float32(0.25)), mask, name="masked"), axis=-1)
    context = g.Transpose(g.MatMul(weights, heads("value", [0, 2, 1, 3]), name="context"), perm=[0, 2, 1, 3])
    return linear(g, g.Reshape(context, np.int64([0, 0, WIDTH])), WIDTH, WIDTH, "output")


def encoder(g, shape=("n", "t"), fill=-10000.0, size=1, spelled_out=False):
    """One block whose normalisations have two channels `size` times the rest. Word 0 is huge padding."""
    table = g.normal(WORDS, WIDTH)
    table[0] *= 100
    x = g.Gather(table, g.input(shape, "input_ids", np.int64), name="embedding")
    real = g.Cast(g.Unsqueeze(g.input(shape, "attention_mask", np.int64), np.int64([1, 2])), to=9)
    mask = g.Where(real, np.float32(0), np.float32(fill))
    gains = outliers(size)
    x = linear(g, x, WIDTH, WIDTH, "first")
    x = g.Add(x, attention(g, layer_norm(g, x, gains, spelled_out), mask, 1 / gains), name="residual")
    wide = g.Relu(linear(g, layer_norm(g, x, gains, spelled_out), WIDTH, 2 * WIDTH, "up", 1 / gains))
    return g.model(g.Add(x, linear(g, wide, 2 * WIDTH, WIDTH, "down"), output="y"))


def sentences(g, count=16, tokens=12):
    mask = (np.arange(tokens) < g.random.integers(3, tokens + 1, (count, 1))).astype(np.int64)
    return {"input_ids": g.random.integers(1, WORDS, (count, tokens)) * mask, "attention_mask": mask}


def separable(g, activation, channels=32):
    """A 1×1 Conv whose channels span a factor of 50, a depthwise one that evens them out, and a 1×1."""
    sizes = g.random.permutation(np.geomspace(1, 50, channels)).astype(np.float32)[:, None, None, None]
    sizes *= 0.04 if activation == "Clip" else 1

    def activate(x):
        if activation == "SiLU":
            return g.Mul(x, g.Sigmoid(x))
        return g.Clip(x, np.float32(0), np.float32(6)) if activation == "Clip" else getattr(g, activation)(x)

    x = g.Conv(g.input(["n", 16, 12, 12]), g.normal(channels, 16, 1, 1, scale=0.25) * sizes, name="expand")
    weight = g.normal(channels, 1, 3, 3, scale=0.3) / sizes
    x = g.Conv(activate(x), weight, group=channels, pads=[1] * 4, name="depthwise")
    return g.model(g.conv(activate(x), channels, 16, size=1, name="project"))


def chain(g, layers=6, fragile=(2,), size=60):
    """A fragile layer's input rides on an offset that all channels share, so no repair can help it."""
    x = g.input(["n", 32])
    for index in range(layers):
        weight = np.linalg.qr(g.normal(32, 32))[0].astype(np.float32)
        offset = np.full(32, size if index in fragile else 0, np.float32)
        x = g.Add(g.MatMul(g.Sum(x, offset), weight, name=f"layer{index}"), -offset @ weight)
    return g.model(g.Identity(x, output="y"))
