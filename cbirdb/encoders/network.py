"""What a library's model must offer, and running one over a batch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import numpy as np
import torch
from PIL import Image

from cbirdb.arrays import Array
from cbirdb.encoders.source import LAYERS, POOLED


class Network(Protocol):
    module: torch.nn.Module

    def prepare(self, image: Image.Image) -> Array:
        """The model's own preprocessing."""

    def forward(self, batch: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The pooled vectors, and the patches of the chosen layers as (image, patch, channel)."""


def chosen_layers(count: int) -> list[int]:
    """The layers a third, two thirds and all the way through, numbered from 0."""
    return sorted({-(-count * third // 3) - 1 for third in (1, 2, 3)}) if count else []


def as_patches(maps: torch.Tensor) -> torch.Tensor:
    """From (image, channel, row, column)."""
    return maps.flatten(2).transpose(1, 2)


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def run(network: Network, inputs: Sequence[Array]) -> dict[str, Array]:
    """For each output, a row for each of these inputs of one shape."""
    try:
        return _run(network, np.stack(inputs))
    except torch.OutOfMemoryError:
        if len(inputs) == 1:
            raise
    middle = len(inputs) // 2
    first, second = run(network, inputs[:middle]), run(network, inputs[middle:])
    return {name: np.concatenate([first[name], second[name]]) for name in first}


def _run(network: Network, batch: Array) -> dict[str, Array]:
    device = next(network.module.parameters()).device
    with torch.inference_mode(), _full_precision():
        pooled, layers = network.forward(torch.from_numpy(batch).to(device, torch.float32))
        outputs = {POOLED: pooled.flatten(1)}
        if layers:
            # Standardised first, or a few huge patches and the deepest layer would drown the rest.
            means = [torch.nn.functional.layer_norm(layer, layer.shape[-1:]).mean(1) for layer in layers]
            outputs[LAYERS] = torch.cat(means, 1)
        return {name: rows.cpu().numpy().copy() for name, rows in outputs.items()}


@contextmanager
def _full_precision() -> Iterator[None]:
    """A GPU would convolve with 10-bit mantissas, and its vectors would differ from a CPU's."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
