"""A model of the library timm."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import load_file

from cbirdb.arrays import Array
from cbirdb.encoders.network import as_patches, chosen_layers
from cbirdb.encoders.source import WEIGHTS


class TimmNetwork:
    def __init__(self, folder: Path) -> None:
        # The weights are loaded here, since timm would follow the configuration to any file.
        self.module: Any = timm.create_model(f"local-dir:{folder}", pretrained=False)
        if not self.module.pretrained_cfg.get("num_classes", 1):
            self.module.reset_classifier(0)
        self.module.load_state_dict(load_file(folder / WEIGHTS))
        self._transform = timm.data.create_transform(**timm.data.resolve_model_data_config(self.module))

    def prepare(self, image: Image.Image) -> Array:
        return np.asarray(self._transform(image), np.float32)

    def forward(self, batch: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        if hasattr(self.module, "forward_intermediates"):
            last, maps = self.module.forward_intermediates(batch)
        else:
            last, maps = self.module.forward_features(batch), []
        layers = [as_patches(maps[layer]) for layer in chosen_layers(len(maps))]
        return self.module.forward_head(last, pre_logits=True), layers
