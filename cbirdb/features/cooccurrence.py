"""A region's co-occurrence matrices, and their statistics.

Each matrix is counted once, at 256 levels. Few of its cells are used, so they are taken out as a list, which
gives the statistics and is pooled into the next coarser matrix. A cell's name is 256 x row + column.
"""

from typing import Any

import numpy as np

from cbirdb.arrays import Array, Mask
from cbirdb.features.packing import LANES, copy_pairs, take_cells
from cbirdb.features.texture_names import CHANNELS, DISTANCES, LEVELS, STATISTICS
from cbirdb.intrinsics import log_ratio
from cbirdb.jit import inner_kernel, kernel

f32, u32 = np.float32, np.uint32

_CHANNEL_PAIRS = tuple((int(pair[0]) - 1, int(pair[1]) - 1) for pair in CHANNELS)
_SHAPE = (len(CHANNELS), len(DISTANCES), len(LEVELS), len(STATISTICS))
_MARGIN = max(DISTANCES)
_STRIDE = 256 + LANES  # with a power of two, the rows would compete for the same cache lines
_INSIDE = 1 << 24  # set above the three levels of each pixel in the region
_BLOCK = 1024  # pairs or cells per pass
_ROUND = 32  # lists are padded to a multiple of this, as a loop's scalar tail costs more than its body


@kernel
def cooccurrence_values(levels: Array, region: Mask) -> Array:
    """`levels` is spaces x 3 channels x the region's pixels. Gives spaces x channel pairs x distances x
    levels x statistics, with zeros for a distance at which the region has no pair."""
    stride = region.shape[1] + _MARGIN
    places = _places(region, stride)
    starts = _stretches(places)
    image = np.zeros((len(region) + _MARGIN + 1) * stride + LANES, np.int32)
    here, there = np.empty(4 * len(places) + 1, np.int32), np.empty(4 * len(places) + 1, np.int32)
    matrix, addresses = np.zeros(256 * _STRIDE, np.int32), np.empty(2 * _BLOCK, u32)
    counts, names = np.empty(256 * 256 + _ROUND, np.int32), np.empty(256 * 256 + _ROUND, np.int32)
    values = np.zeros((len(levels), *_SHAPE), f32)
    for space in range(len(levels)):
        ranges = _paint(levels[space], places, image)
        for step, distance in enumerate(DISTANCES):
            pairs = _list_pairs(image, starts, stride, distance, here, there)
            if pairs == 0:
                continue
            for which, (u, v) in enumerate(_CHANNEL_PAIRS):
                _count(here[:pairs], there[:pairs], u, v, addresses, matrix)
                for halvings in range(len(LEVELS)):
                    used = _list_cells(matrix, ranges[u], ranges[v], halvings, u == v, counts, names)
                    out = values[space, which, step, len(LEVELS) - 1 - halvings]
                    _statistics(counts, names, used, u == v, out)
                    if halvings + 1 < len(LEVELS):
                        _pool(counts, names, used, matrix)
    return values


@kernel
def _places(region: Mask, stride: int) -> Array:
    """Where the region's pixels lie in an image whose rows are laid end to end, with margins between."""
    places, found = np.empty(region.size + 1, u32), 0
    for y in range(region.shape[0]):
        for x in range(region.shape[1]):
            places[u32(found)] = y * stride + x
            found += region[y, x]
    return places[:found]


@kernel
def _paint(levels: Array, places: Array, image: Array) -> Array:
    """Put each pixel's three levels in one number. Gives each channel's lowest and highest level."""
    ranges = np.empty((3, 2), np.int64)
    for channel in range(3):
        plane, lowest, highest = levels[channel], np.uint8(255), np.uint8(0)
        for i in range(len(plane)):
            lowest, highest = min(lowest, plane[i]), max(highest, plane[i])
        ranges[channel, 0], ranges[channel, 1] = lowest, highest
    for i in range(len(places)):
        image[places[i]] = levels[0, i] | levels[1, i] << 8 | levels[2, i] << 16 | _INSIDE
    return ranges


@kernel
def _stretches(places: Array) -> Array:
    """The starts of the fewest stretches of LANES pixels that cover the places."""
    starts, found, covered = np.empty(len(places), np.int64), 0, 0
    for place in places:
        if place >= covered:
            starts[found], found, covered = place, found + 1, place + LANES
    return starts[:found]


@inner_kernel
def _list_pairs(image: Array, starts: Array, stride: int, distance: int, here: Array, there: Array) -> int:
    """Both ends of every pair in the region, each pair once. Gives their number."""
    found, down = 0, distance * stride
    for start in starts:
        for offset in (distance, down + distance, down, down - distance):
            found = copy_pairs(image, start, start + offset, here, there, found)
    return found


@inner_kernel
def _count(here: Array, there: Array, u: int, v: int, addresses: Array, matrix: Array) -> None:
    """Count each pair in both directions. One channel's matrix is symmetric, so its upper half will do."""
    first, second = u32(8 * u), u32(8 * v)
    for start in range(0, len(here), _BLOCK):
        near, far = here[start : start + _BLOCK], there[start : start + _BLOCK]
        size = len(near)
        if u == v:
            for i in range(size):
                a, b = _level(near[i], first), _level(far[i], first)
                addresses[i] = min(a, b) * _STRIDE + max(a, b)
        else:
            back = addresses[size:]
            for i in range(size):
                addresses[i] = _level(near[i], first) * _STRIDE + _level(far[i], second)
                back[i] = _level(far[i], first) * _STRIDE + _level(near[i], second)
            size *= 2
        _tally(addresses[:size], matrix)


@inner_kernel
def _tally(addresses: Array, matrix: Array) -> None:
    # Neighbours often share a cell. Taken from four places in turn, an increment seldom waits for the last.
    quarter = len(addresses) // 4
    first, second, third, fourth = (
        addresses,
        addresses[quarter:],
        addresses[2 * quarter :],
        addresses[3 * quarter :],
    )
    for i in range(quarter):
        a, b, c, d = first[i], second[i], third[i], fourth[i]
        matrix[a] += 1
        matrix[b] += 1
        matrix[c] += 1
        matrix[d] += 1
    for address in addresses[4 * quarter :]:
        matrix[address] += 1


@inner_kernel
def _level(pixel: np.int32, shift: np.uint32) -> np.uint32:
    return u32(u32(u32(pixel) >> (shift & u32(31))) & u32(255))


@inner_kernel
def _list_cells(
    matrix: Array, rows: Array, columns: Array, halvings: int, upper: bool, counts: Array, names: Array
) -> int:
    """List the cells in use within these ranges of levels, and leave the matrix empty. Gives their number."""
    used, last = 0, columns[1] >> halvings
    for row in range(rows[0] >> halvings, (rows[1] >> halvings) + 1):
        for column in range(row if upper else columns[0] >> halvings, last + 1, LANES):
            used = take_cells(matrix, row * _STRIDE + column, row * 256 + column, counts, names, used)
    for i in range(used, used + _ROUND):
        counts[i] = names[i] = 0
    return used


@inner_kernel
def _pool(counts: Array, names: Array, used: int, matrix: Array) -> None:
    """Fill the matrix of half as many levels."""
    for i in range(used):
        names[i] = (names[i] >> 9) * _STRIDE + (names[i] >> 1 & 127)
    for i in range(used):
        matrix[u32(names[i])] += counts[i]


@inner_kernel
def _statistics(counts: Array, names: Array, used: int, upper: bool, out: Array) -> None:
    """The twelve statistics. In an `upper` list, a cell off the diagonal is shared with its mirror image."""
    size = (used + _ROUND - 1) // _ROUND * _ROUND
    total = sum_i = sum_j = 0.0
    for cell in range(size):
        count = np.float64(counts[cell])
        total += count
        sum_i += count * np.int32(names[cell] >> 8)
        sum_j += count * np.int32(names[cell] & 255)
    mean_i, mean_j = sum_i / total, sum_j / total
    if upper:
        mean_i = mean_j = (mean_i + mean_j) / 2

    # Moments can cancel, so they are summed in float64.
    ii = jj = ij = shade = prominence = 0.0
    for cell in range(size):
        count = np.float64(counts[cell])
        i, j = np.int32(names[cell] >> 8) - mean_i, np.int32(names[cell] & 255) - mean_j
        ii, jj, ij = ii + count * i * i, jj + count * j * j, ij + count * i * j
        cubed = count * (i + j) * (i + j) * (i + j)
        shade, prominence = shade + cubed, prominence + cubed * (i + j)
    if upper:
        ii = jj = (ii + jj) / 2

    energy = entropy = contrast = dissimilarity = homogeneity = inverse_moment = 0.0
    most, doubled_total = np.int32(0), f32(2 * total)
    for start in range(0, size, _BLOCK):
        end = min(start + _BLOCK, size)
        sums, largest = _short_sums(counts[start:end], names[start:end], upper, doubled_total)
        energy, entropy, contrast = energy + sums[0], entropy + sums[1], contrast + sums[2]
        dissimilarity, homogeneity = dissimilarity + sums[3], homogeneity + sums[4]
        inverse_moment, most = inverse_moment + sums[5], max(most, largest)

    out[0] = energy / total / doubled_total
    out[1] = contrast / total
    out[2] = ij / np.sqrt(ii * jj) if ii * jj > 0 else 1.0
    out[3] = entropy / total
    out[4] = homogeneity / total
    out[5] = inverse_moment / total
    out[6] = shade / total
    out[7] = prominence / total
    out[8] = most / doubled_total
    out[9] = ij / total + mean_i * mean_j
    out[10] = dissimilarity / total
    out[11] = ii / total


@inner_kernel
def _short_sums(counts: Array, names: Array, upper: bool, doubled_total: np.float32) -> tuple[Any, Any]:
    """The sums whose terms have one sign, and twice the largest count. Over one block, float32 is enough."""
    energy = entropy = contrast = dissimilarity = homogeneity = inverse_moment = f32(0)
    most = np.int32(0)
    for cell in range(len(counts)):
        weight, gap = f32(counts[cell]), abs(f32(np.int32((names[cell] >> 8) - (names[cell] & 255))))
        doubled = np.int32(counts[cell] if upper and gap > f32(0) else 2 * counts[cell])
        most = max(most, doubled)
        energy += weight * f32(doubled)
        entropy -= weight * log_ratio(f32(doubled), doubled_total)
        contrast += weight * gap * gap
        dissimilarity += weight * gap
        homogeneity += weight / (f32(1) + gap)
        inverse_moment += weight / (f32(1) + gap * gap)
    return (energy, entropy, contrast, dissimilarity, homogeneity, inverse_moment), most
