"""The energies of a bank of Gabor filters, in a form that does not change when the picture turns.

By Parseval's theorem a filter's energy is a weighted sum of the power spectrum, so nothing is convolved.
"""

from functools import cache

import numpy as np

from cbirdb.arrays import Array, Vector, frozen
from cbirdb.features.planes import luminance
from cbirdb.features.regions import subject
from cbirdb.jit import simd_kernel
from cbirdb.picture import Picture

WINDOW, STEP = 64, 48
WAVELENGTHS = (2.8, 4.0, 5.7, 8.0, 11.3, 16.0, 22.6)
DIRECTIONS = 8
BANDWIDTH = 0.2  # a filter's standard deviation, over its frequency
GABOR_SIZE = 6 * len(WAVELENGTHS)
SETTINGS = {
    "window": WINDOW,
    "step": STEP,
    "wavelengths": WAVELENGTHS,
    "directions": DIRECTIONS,
    "bandwidth": BANDWIDTH,
}
_NOISE = 0.01  # in grey levels squared


def gabor(picture: Picture) -> Vector:
    """Six statistics, each for every wavelength, over the windows that hold some of the lesion."""
    region = subject(picture, picture.lesion)
    shares = _windows(region).sum(axis=(1, 2))
    windows = _windows(luminance(frozen(picture.pixels)))[shares > 0].astype(np.float32)
    weights = shares[shares > 0] / shares.sum()
    taper, bank = _bank()
    spectra = np.fft.rfft2((windows - windows.mean(axis=(1, 2), keepdims=True)) * taper, norm="forward")
    power = np.square(spectra.real) + np.square(spectra.imag)
    energies = _energies(power.reshape(len(power), -1), bank).reshape(len(power), -1, DIRECTIONS) + _NOISE
    totals = energies.sum(axis=2)
    levels = np.log(totals)
    harmonics = np.fft.rfft(energies)[..., 1:3] / totals[..., None]
    level, local, overall = weights @ levels, _mean(abs(harmonics), weights), abs(_mean(harmonics, weights))
    variation = np.sqrt(weights @ (levels - level) ** 2)
    return np.concatenate([level, level - level.mean(), variation, *local.T, overall[:, 0]], dtype=np.float32)


def _mean(values: Array, weights: Array) -> Array:
    return np.asarray(np.einsum("i,ijk->jk", weights, values))


def _windows(plane: Array) -> Array:
    """Evenly spaced from edge to edge. A small plane is mirrored up to the size of one."""
    if min(plane.shape) < WINDOW:
        plane = np.pad(plane, [(0, max(WINDOW - side, 0)) for side in plane.shape], mode="symmetric")
    tops, lefts = (_starts(side - WINDOW) for side in plane.shape)
    return np.array([plane[top : top + WINDOW, left : left + WINDOW] for top in tops for left in lefts])


def _starts(room: int) -> list[int]:
    steps = -(-room // STEP)
    return [round(room * step / max(steps, 1)) for step in range(steps + 1)]


@cache
def _bank() -> tuple[Array, Array]:
    """The taper, and each filter's squared gain over the half spectrum."""
    line = np.sin(np.pi * (np.arange(WINDOW) + 0.5) / WINDOW)
    frequencies = np.fft.rfftfreq(WINDOW) + 1j * np.fft.fftfreq(WINDOW)[:, None]
    centres = np.outer(np.reciprocal(WAVELENGTHS), np.exp(1j * np.pi * np.arange(DIRECTIONS) / DIRECTIONS))
    ratios = frequencies / centres[..., None, None]
    gains = np.exp(-((abs(ratios - 1) / BANDWIDTH) ** 2)) + np.exp(-((abs(ratios + 1) / BANDWIDTH) ** 2))
    gains[..., [0, -1]] /= 2  # the other columns stand for their mirror images too
    gains[gains < 1e-12] = 0  # denormal numbers are slow
    return (2 * np.outer(line, line)).astype(np.float32), gains.reshape(centres.size, -1).astype(np.float32)


@simd_kernel
def _energies(power: Array, bank: Array) -> Array:
    energies = np.empty((len(power), len(bank)))
    for which in range(len(bank)):
        for window in range(len(power)):
            gains, spectrum, total = bank[which], power[window], np.float32(0)
            for i in range(len(gains)):
                total += gains[i] * spectrum[i]
            energies[window, which] = total
    return energies
