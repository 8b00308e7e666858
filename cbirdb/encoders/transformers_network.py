"""A vision model of the library transformers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel
from transformers.utils import logging

from cbirdb.arrays import Array
from cbirdb.encoders.network import as_patches, chosen_layers


class TransformersNetwork:
    def __init__(self, folder: Path) -> None:
        safely: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
        with _quiet():
            # Always Pillow: torchvision resizes a little differently, and only some machines have it.
            self._processor = AutoImageProcessor.from_pretrained(folder, backend="pil", **safely)
            model, loading = AutoModel.from_pretrained(
                folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **safely
            )
        # Missing weights are filled at random. A classifier's checkpoint often lacks the pooler's.
        missing = sorted(loading["missing_keys"])
        if needed := [key for key in missing if "pooler." not in key and not key.endswith("mask_token")]:
            raise ValueError(f"its weights lack {needed[0]}")
        self._has_pooler = not any("pooler." in key for key in missing)
        self._has_text = hasattr(model, "text_model")
        self._config = getattr(model.config, "vision_config", model.config)
        if hasattr(self._config, "mask_ratio"):
            self._config.mask_ratio = 0.0  # a masked autoencoder would hide patches at random
        self.module: Any = model

    def prepare(self, image: Image.Image) -> Array:
        return np.asarray(self._processor(images=image)["pixel_values"][0], np.float32)

    def forward(self, batch: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        encode = self.module.get_image_features if self._has_text else self.module
        output = encode(pixel_values=batch, output_hidden_states=True)
        states = (output.get("hidden_states") or ())[1:]  # the first is the embedding
        layers = [self._patches(states[layer], batch) for layer in chosen_layers(len(states))]
        pooled, last = output.get("pooler_output"), output.last_hidden_state
        if pooled is None or not self._has_pooler:
            patches = self._patches(last, batch)
            has_class_token = last.ndim == 3 and patches.shape[1] < last.shape[1]
            pooled = last[:, 0] if has_class_token else patches.mean(1)
        return pooled, layers

    def _patches(self, state: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
        """Without the class and register tokens, which come first."""
        if state.ndim == 4:
            return as_patches(state)
        side = getattr(self._config, "patch_size", None)
        if not isinstance(side, int):
            return state
        return state[:, -(batch.shape[2] // side) * (batch.shape[3] // side) :]


@contextmanager
def _quiet() -> Iterator[None]:
    """No loading bar or report among a search's output."""
    library: Any = logging
    verbosity, bars = library.get_verbosity(), library.is_progress_bar_enabled()
    library.set_verbosity_error()
    library.disable_progress_bar()
    try:
        yield
    finally:
        library.set_verbosity(verbosity)
        if bars:
            library.enable_progress_bar()
