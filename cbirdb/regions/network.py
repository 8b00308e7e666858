"""A small neural network that says yes or no to each column of numbers."""

from collections.abc import Sequence

import numpy as np

from cbirdb.arrays import Array

HIDDEN = (32, 16)
STEPS, _BATCH, _RATE, _DECAY = 2500, 256, 0.01, 0.05


def probabilities(layers: Sequence[Array], inputs: Array) -> Array:
    """Each layer is a matrix whose last column is the bias."""
    return _activations([layer.astype(np.float32) for layer in layers], inputs)[-1][0]  # type: ignore[no-any-return]


def _activations(layers: Sequence[Array], inputs: Array) -> list[Array]:
    values = [inputs]
    for depth, layer in enumerate(layers, 1):
        sums = layer[:, :-1] @ values[-1]
        sums += layer[:, -1:]
        values.append(np.maximum(sums, 0, out=sums) if depth < len(layers) else (1 + np.tanh(sums / 2)) / 2)
    return values


def fit_network(examples: Array, answers: Array, random: np.random.Generator) -> list[Array]:
    """Minimise cross-entropy with AdamW. `examples` has a row for each answer."""
    mean, scale = examples.mean(axis=0), examples.std(axis=0) + 0.01
    examples = (examples - mean) / scale
    sizes = [examples.shape[1], *HIDDEN, 1]
    layers = [
        random.normal(0, before**-0.5, (after, before + 1)).astype(np.float32)
        for before, after in zip(sizes, sizes[1:], strict=False)
    ]
    drifts, spreads = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    for step in range(STEPS):
        batch = random.integers(len(answers), size=_BATCH)
        values = _activations(layers, examples[batch].T)
        error = (values[-1] - answers[batch]) / _BATCH
        rate = _RATE * (1 - step / STEPS) * (1 - 0.99 ** (step + 1)) ** 0.5
        for depth in reversed(range(len(layers))):
            layer, drift, spread = layers[depth], drifts[depth], spreads[depth]
            gradient = np.column_stack([error @ values[depth].T, error.sum(axis=1)])
            if depth:
                error = (layer[:, :-1].T @ error) * (values[depth] > 0)
            drift += 0.1 * (gradient - drift)
            spread += 0.01 * (gradient**2 - spread)
            layer -= rate * (drift / (np.sqrt(spread) + 1e-8) + _DECAY * layer)
    layers[0][:, :-1] /= scale
    layers[0][:, -1] -= layers[0][:, :-1] @ mean
    return [layer.astype(np.float64) for layer in layers]
