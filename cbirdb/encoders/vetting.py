"""Refusing a model whose files would make the libraries run code. A database may name any model."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cbirdb.encoders.source import CONFIG, SHARDS, WEIGHTS

_BUILT_IN_ATTENTION = (None, "eager", "sdpa")
# Each can point at another model, at a weights file of any format, or at kernels on the hub.
_POINTERS = ("quantization_config", "transformers_weights", "configuration_files", "backbone")


def vetted_config(folder: Path) -> dict[str, Any]:
    """The model's configuration. Raises ValueError with what is wrong."""
    if not (folder / CONFIG).is_file():
        raise ValueError(f"it has no {CONFIG}")
    if not (folder / WEIGHTS).is_file():
        if not (folder / SHARDS).is_file():
            raise ValueError(f"it has no {WEIGHTS}, and weights in other formats can run code")
        shards = set(json.loads((folder / SHARDS).read_bytes())["weight_map"].values())
        if not shards <= {path.name for path in folder.glob("model*.safetensors")}:
            raise ValueError(f"its {SHARDS} names files other than its own safetensors")
    if (folder / "adapter_config.json").exists():
        raise ValueError("it has an adapter that is not merged into its weights")
    config: dict[str, Any] = json.loads((folder / CONFIG).read_bytes())
    for key, value in _entries(config):
        if (key in _POINTERS and value) or ("_implementation" in key and value not in _BUILT_IN_ATTENTION):
            raise ValueError(f"its setting {key} could load code from elsewhere")
    return config


def _entries(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from value.items()
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _entries(inner)
