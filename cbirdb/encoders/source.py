"""Which model an encoder is: where its files lie, and the revision that pins them."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cbirdb.errors import CbirError, explain
from cbirdb.extras import needing

CONFIG, WEIGHTS, SHARDS = "config.json", "model.safetensors", "model.safetensors.index.json"
# All that is downloaded or hashed: no Python and no pickle.
FILES = (CONFIG, "preprocessor_config.json", "processor_config.json", SHARDS, "model*.safetensors")
RECIPE = 1  # changes when the same model would give other vectors
POOLED, LAYERS = "pooled", "layers"


@dataclass(frozen=True)
class Source:
    location: str  # a name on the Hugging Face hub, or a folder's absolute path
    revision: str  # a commit, or "sha256:" and a hash of the folder's files

    @classmethod
    def find(cls, model: str) -> "Source":
        """A folder as it is now, or a hub model, written OWNER/NAME or OWNER/NAME@REVISION."""
        if (folder := Path(model).expanduser()).is_dir():
            return cls(str(folder.resolve()), _hash_of(folder))
        name, _, revision = model.partition("@")
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
            raise CbirError(
                f"the encoder {model} is no folder and no name on the Hugging Face hub: "
                "write it like facebook/dinov2-small or timm/resnet18.a1_in1k."
            )
        return cls(name, _download(name, revision or None).name)

    @classmethod
    def stored(cls, feature: str, settings: Mapping[str, Any]) -> "Source":
        if settings["recipe"] != RECIPE:
            raise CbirError(
                f"the collection's feature '{feature}' was encoded in another way than this cbirdb's: "
                "use the release that made it, or ingest into a new database."
            )
        return cls(str(settings["encoder"]), str(settings["revision"]))

    def settings(self, output: str) -> dict[str, object]:
        return {"encoder": self.location, "revision": self.revision, "output": output, "recipe": RECIPE}

    def fingerprint(self, output: str) -> str:
        """Without the location, since a folder may move."""
        return hashlib.sha256(f"{self.revision} {output} {RECIPE}".encode()).hexdigest()[:12]

    def feature_name(self, output: str) -> str:
        name = re.sub(r"[^a-z0-9]+", "_", Path(self.location).name.lower()).strip("_")
        name = name if name[:1].isalpha() else f"encoder_{name}"
        return name if output == POOLED else f"{name}_{output}"

    def folder(self) -> Path:
        """Where the files of exactly this revision are."""
        if re.fullmatch(r"[0-9a-f]{40}", self.revision):
            return _download(self.location, self.revision, quiet=True)
        folder = Path(self.location)
        if not folder.is_dir() or _hash_of(folder) != self.revision:
            raise CbirError(
                f"the encoder in {folder} {'has changed' if folder.is_dir() else 'is gone'}, and no other "
                "model's vectors are comparable: put it back, or say where it now lies with "
                "`cbirdb ingest DB --encoder FOLDER`."
            )
        return folder


def _download(name: str, revision: str | None, quiet: bool = False) -> Path:
    """`quiet` shows no progress bar, which the hub draws even for files that it has cached."""
    with needing("deep", f"the encoder {name}"):
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars() if quiet else nullcontext():
            return Path(snapshot_download(name, revision=revision, allow_patterns=list(FILES)))
    except Exception as error:  # the hub's own errors, and those of its HTTP client
        raise CbirError(
            f"the encoder {name}{f'@{revision}' if revision else ''} cannot be fetched ({explain(error)}): "
            "check its name and the network, and run `hf auth login` for a gated model."
        ) from error


def _hash_of(folder: Path) -> str:
    digests = {}
    for path in (path for pattern in FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return f"sha256:{hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()}"
