"""A segmenter that learns from a collection's own masks, so that new photos are outlined as they are.

A first pass judges each cell of the grid from the picture. A second judges it again, knowing what the first
made of the cells round it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from cbirdb.arrays import Array, Mask, Pixels
from cbirdb.errors import CbirError
from cbirdb.regions.cues import VERSION, context_cues, picture_cues
from cbirdb.regions.morphology import blurred
from cbirdb.regions.network import HIDDEN, fit_committee, probabilities
from cbirdb.regions.rules import Contrast, contrast_of, ruled_belief
from cbirdb.regions.scene import Scene, resized, scene_of

_EXAMPLES = 160_000
_MEMBERS = (2, 3)  # of each pass's committee


def fit_segmenter(pixels: Sequence[Pixels], masks: Sequence[Mask]) -> dict[str, Array]:
    """Learn from pictures and their lesions. The same input gives the same numbers."""
    if not len(pixels):
        raise CbirError("there are no masks to learn from: ingest images with their masks.")
    random = np.random.default_rng(0)
    scenes = [scene_of(picture) for picture in pixels]
    contrasts = [contrast_of(scene) for scene in scenes]
    truths = [resized(m.astype(np.float32), s.field.shape) for m, s in zip(masks, scenes, strict=True)]
    cells = _sampled_cells(truths, random)
    answers = np.concatenate([truth.ravel()[some] for truth, some in zip(truths, cells, strict=True)])
    views = list(zip(scenes, contrasts, cells, strict=True))

    # Cues are taken again for each pass: kept whole, they would fill a third of a megabyte a picture.
    examples = np.concatenate([picture_cues(scene, contrast)[:, some].T for scene, contrast, some in views])
    first = fit_committee(examples, answers, _MEMBERS[0], random)
    examples = np.concatenate(
        [_all_cues(first, scene, contrast)[:, some].T for scene, contrast, some in views]
    )
    second = fit_committee(examples, answers, _MEMBERS[1], random)
    layers = {f"layer_{number}": layer for number, layer in enumerate(first + second)}
    # The rules keep a say, and the fewer the masks, the larger it is.
    rules_share = min(0.25 + 7.5 / len(pixels), 0.5)
    return {"version": np.array([VERSION], np.float64), "rules_share": np.array([rules_share]), **layers}


def learned_belief(segmenter: Mapping[str, Array], scene: Scene, contrast: Contrast) -> Array:
    """Above 0.5 in the lesion."""
    if segmenter["version"][0] != VERSION:
        raise CbirError(
            "the collection's segmenter is from another version of cbirdb: ingest into a new database."
        )
    depth = len(HIDDEN) + 1
    layers = [segmenter[f"layer_{number}"] for number in range(2 * depth)]
    belief = probabilities(layers[depth:], _all_cues(layers[:depth], scene, contrast))
    # Dice gains from any cell whose probability is above half the Dice to be had.
    belief = blurred(belief.reshape(scene.field.shape), 1.5) + 0.05
    share = float(segmenter["rules_share"][0])
    return (1 - share) * belief + share * ruled_belief(scene, contrast)


def _all_cues(first: Sequence[Array], scene: Scene, contrast: Contrast) -> Array:
    cues = picture_cues(scene, contrast)
    return np.vstack([cues, context_cues(scene, contrast, probabilities(first, cues))])


def _sampled_cells(truths: Sequence[Array], random: np.random.Generator) -> list[Array]:
    """More from a picture with a small lesion, where a wrong cell costs more."""
    shares = np.array([(truth.mean() + 0.02) ** -0.3 for truth in truths])
    counts = np.ceil(_EXAMPLES * shares / shares.sum()).astype(np.intp)
    return [random.permutation(truth.size)[:count] for truth, count in zip(truths, counts, strict=True)]
