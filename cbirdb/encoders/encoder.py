"""A loaded encoder. Importing this module imports no torch; loading an encoder does."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from cbirdb.arrays import Array, Pixels, Vector
from cbirdb.encoders.source import Source
from cbirdb.encoders.vetting import vetted_config
from cbirdb.errors import CbirError, ImageError, explain
from cbirdb.extras import needing

if TYPE_CHECKING:
    from cbirdb.encoders.network import Network

_LONGEST = 64  # times the short side; preprocessing would enlarge a thinner strip until memory ran out
_lock = threading.Lock()  # torch's settings are global, and one batch fills the machine anyway


class Encoder:
    def __init__(self, source: Source) -> None:
        self._name = f"the encoder {source.location}"
        with needing("deep", self._name):
            import_module("torch")  # before a download that would be of no use
        from cbirdb.encoders.network import best_device, run

        self._run, folder = run, source.folder()
        try:
            self._network = self._load(folder)
            self._network.module.eval().to(best_device())
            trial = self.prepare(np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8))
            self.sizes = {output: rows.shape[1] for output, rows in run(self._network, [trial]).items()}
        except CbirError:
            raise
        except Exception as error:  # the libraries raise every kind
            raise CbirError(
                f"{self._name} cannot be used: {explain(error).rstrip('.')}. Choose a vision model that "
                "transformers or timm knows, or import its vectors with `cbirdb vectors`."
            ) from error

    def _load(self, folder: Path) -> "Network":
        if "architecture" in vetted_config(folder):
            with needing("timm", self._name):
                from cbirdb.encoders.timm_network import TimmNetwork
            return TimmNetwork(folder)
        with needing("deep", self._name):
            from cbirdb.encoders.transformers_network import TransformersNetwork
        return TransformersNetwork(folder)

    def prepare(self, pixels: Pixels) -> Array:
        """The model's input. Any number of threads may prepare at once."""
        if max(pixels.shape[:2]) > _LONGEST * min(pixels.shape[:2]):
            raise ImageError(f"it is too thin a strip for {self._name}")
        return self._network.prepare(Image.fromarray(pixels))

    def encode(self, inputs: Sequence[Array]) -> list[dict[str, Vector]]:
        """For each input, its vector for each output."""
        by_shape = defaultdict(list)
        for place, prepared in enumerate(inputs):
            by_shape[prepared.shape].append(place)
        encoded = {}
        for places in by_shape.values():
            with _lock:
                outputs = self._run(self._network, [inputs[place] for place in places])
            if not all(np.isfinite(rows).all() for rows in outputs.values()):
                raise CbirError(f"{self._name} gives numbers that are not finite: check its weights.")
            for row, place in enumerate(places):
                encoded[place] = {output: rows[row] for output, rows in outputs.items()}
        return [encoded[place] for place in range(len(inputs))]


_loaded = lru_cache(maxsize=8)(Encoder)
_loading = threading.Lock()


def load_encoder(source: Source) -> Encoder:
    with _loading:
        return _loaded(source)
