"""A committee of small neural networks that says yes or no to each column of numbers."""

from collections.abc import Sequence
from itertools import pairwise
from math import gcd

import numpy as np

from cbirdb.arrays import Array

HIDDEN = (32, 16)
# Columns are multiplied in blocks. BLAS gives a larger product to its threads, which on a busy machine
# makes it many times slower.
_BLOCK = 128
_STEPS, _BLOCKS_A_STEP, _RATE, _DECAY = 2500, 2, 0.01, 0.05


def probabilities(layers: Sequence[Array], inputs: Array) -> Array:
    """The members' mean answer. A layer holds a matrix for each member, whose last column is the bias."""
    blocks = inputs.reshape(len(inputs), -1, 1, gcd(inputs.shape[1], _BLOCK)).transpose(1, 2, 0, 3)
    answers = _activations([layer.astype(np.float32) for layer in layers], blocks)[-1]
    return np.ravel(answers.mean(axis=1))


def _activations(layers: Sequence[Array], inputs: Array) -> list[Array]:
    values = [inputs]
    for depth, layer in enumerate(layers, 1):
        sums = layer[..., :-1] @ values[-1]
        sums += layer[..., -1:]
        values.append(np.maximum(sums, 0, out=sums) if depth < len(layers) else (1 + np.tanh(sums / 2)) / 2)
    return values


def fit_committee(examples: Array, answers: Array, members: int, random: np.random.Generator) -> list[Array]:
    """Minimise each member's cross-entropy with AdamW. `examples` has a row for each answer."""
    mean, scale = examples.mean(axis=0, dtype=np.float64), examples.std(axis=0) + 0.01
    examples = (examples - mean.astype(np.float32)) / scale
    layers = [
        random.normal(0, before**-0.5, (members, after, before + 1)).astype(np.float32)
        for before, after in pairwise([examples.shape[1], *HIDDEN, 1])
    ]
    drifts, spreads = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    for step in range(_STEPS):
        batch = random.integers(len(answers), size=(_BLOCKS_A_STEP, members, _BLOCK))
        values = _activations(layers, examples[batch].mT)
        error = (values[-1] - answers[batch][:, :, None]) / (_BLOCKS_A_STEP * _BLOCK)
        rate = _RATE * (1 - step / _STEPS) * (1 - 0.99 ** (step + 1)) ** 0.5
        for depth in reversed(range(len(layers))):
            layer, drift, spread = layers[depth], drifts[depth], spreads[depth]
            gradient = np.concatenate([error @ values[depth].mT, error.sum(3, keepdims=True)], 3).sum(0)
            if depth:
                error = (layer[..., :-1].mT @ error) * (values[depth] > 0)
            drift += 0.1 * (gradient - drift)
            spread += 0.01 * (gradient**2 - spread)
            layer -= rate * (drift / (np.sqrt(spread) + 1e-8) + _DECAY * layer)
    # The first layer takes over the standardising.
    layers[0][..., :-1] /= scale
    layers[0][..., -1] -= layers[0][..., :-1] @ mean
    return [layer.astype(np.float64) for layer in layers]
