"""A segmenter that learns from a collection's own masks, so that new photos are outlined as they are.

One network judges each cell of the grid from its colours, its place and the rules' outline. A second judges
it again, knowing what the first made of the cells round it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from cbirdb.arrays import Array, Mask, Pixels
from cbirdb.errors import CbirError
from cbirdb.regions.morphology import blurred, convex_hull, heaviest_part
from cbirdb.regions.network import HIDDEN, fit_network, probabilities
from cbirdb.regions.rules import Outline, outline
from cbirdb.regions.scene import Scene, resized, scene_of

_VERSION = 1  # of the cues: weights fit only the cues that they were learned on
_PASSES, _EXAMPLES = 2, 160_000


def fit_segmenter(pixels: Sequence[Pixels], masks: Sequence[Mask]) -> dict[str, Array]:
    """Learn from pictures and their lesions. The same input gives the same numbers."""
    if not len(pixels):
        raise CbirError("there are no masks to learn from: ingest images with their masks.")
    random = np.random.default_rng(0)
    scenes = [scene_of(picture) for picture in pixels]
    truths = [
        resized(mask.astype(np.float32), scene.field.shape) for mask, scene in zip(masks, scenes, strict=True)
    ]
    cells = [_sample(truth, _EXAMPLES // len(truths) + 1, random) for truth in truths]
    answers = np.concatenate([truth.ravel()[some] for truth, some in zip(truths, cells, strict=True)])
    cues = [_cues(scene, outline(scene)) for scene in scenes]
    segmenter = {"version": np.array([_VERSION], np.float64)}
    examples = np.concatenate([c[:, some].T for c, some in zip(cues, cells, strict=True)])
    first = fit_network(examples, answers, random)
    context = [
        _context(scene, probabilities(first, c))[:, some].T
        for scene, c, some in zip(scenes, cues, cells, strict=True)
    ]
    second = fit_network(np.hstack([examples, np.concatenate(context)]), answers, random)
    for name, layers in (("first", first), ("second", second)):
        segmenter |= {f"{name}_{depth}": layer for depth, layer in enumerate(layers)}
    return segmenter


def learned_belief(segmenter: Mapping[str, Array], scene: Scene, ruled: Outline) -> Array:
    """For each cell of the grid, the probability that it is lesion."""
    if segmenter["version"][0] != _VERSION:
        raise CbirError(
            "the collection's segmenter is from another version of cbirdb: ingest into a new database."
        )
    first, second = (
        [segmenter[f"{name}_{depth}"] for depth in range(len(HIDDEN) + 1)] for name in ("first", "second")
    )
    cues = _cues(scene, ruled)
    belief = probabilities(second, np.vstack([cues, _context(scene, probabilities(first, cues))]))
    return blurred(belief.reshape(scene.field.shape), 1.0)


def _sample(truth: Array, count: int, random: np.random.Generator) -> Array:
    return random.integers(truth.size, size=count)


def _cues(scene: Scene, ruled: Outline) -> Array:
    """A column of numbers for each cell."""
    contrast = np.log1p(ruled.contrast / ruled.threshold)
    detail = np.log1p(abs(scene.lab[0] - blurred(scene.lab[0], 1.0)))
    local = np.stack([*np.arcsinh(ruled.change / 4), contrast, detail, np.log1p(scene.hair), ruled.belief])
    whole = np.array([np.log(ruled.threshold), np.sqrt(np.mean(ruled.belief > 0.5))], np.float32)
    planes = [
        local,
        blurred(local, 2.0),
        blurred(local, 6.0),
        scene.lab / 20,
        [scene.radius, scene.field],
        np.broadcast_to(whole[:, None, None], (2, *contrast.shape)),
    ]
    return np.concatenate(planes).reshape(-1, contrast.size)


def _context(scene: Scene, belief: Array) -> Array:
    """What the first network's answer says about each cell: its surroundings, and which side it resembles."""
    belief = belief.reshape(scene.field.shape)
    hull = convex_hull(heaviest_part(belief > 0.5, belief * np.exp(-2 * scene.radius**2)))
    lab = scene.lab.reshape(3, -1)
    inside, outside = (
        lab @ w.ravel() / (w.sum() + 1e-3) for w in (belief**2, (1 - belief) ** 2 * scene.field)
    )
    axis = inside - outside
    likeness = np.clip((axis @ lab - axis @ outside) / (axis @ axis + 1), -1, 2).reshape(belief.shape)
    maps = np.stack([belief, hull, likeness])
    size = np.full((1, *belief.shape), np.sqrt(belief.mean()))
    return np.concatenate([maps, *(blurred(maps, s) for s in (1.5, 4.0, 10.0)), size]).reshape(
        -1, belief.size
    )
