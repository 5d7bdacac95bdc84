"""The usual test signals, each as a function of settings in the unit cube so that one routine can tune them all.

A shape takes `settings` (2, candidates), a number of steps and the input's position among the chosen ones, which
keeps several inputs apart. It returns values in [0, 1], with shape (steps, candidates).
"""

from collections.abc import Callable
from functools import cache

import numpy as np
lazy from scipy.signal import max_len_seq

from oedflow.arrays import Floats
from oedflow.experiment.space import InputSpace

Shape = Callable[[Floats, int, int], Floats]
SHAPE_SETTINGS = 2
SETTINGS_PER_INPUT = SHAPE_SETTINGS + 2
_ASSORTED = 4
_TONES = 8
_REALISATIONS = 64


def _between(share: Floats, low: float, high: float) -> Floats:
    """Evenly on a logarithmic scale."""
    return np.asarray(low * (max(high, low) / low) ** share)


def binary_white_noise(settings: Floats, steps: int, position: int) -> Floats:
    """A fair coin at every step. The first setting picks among fixed realisations."""
    return _coins(steps, position)[:, (settings[0] * (_REALISATIONS - 1)).astype(int)]


@cache
def _coins(steps: int, position: int) -> Floats:
    return np.random.default_rng(position).integers(2, size=(steps, _REALISATIONS)).astype(float)


def prbs(settings: Floats, steps: int, position: int) -> Floats:
    """A maximum-length sequence that just fills the run. The settings are its clock and its starting point."""
    columns = []
    for clock, start in zip(np.rint(_between(settings[0], 1, steps / 4)).astype(int), settings[1], strict=True):
        bits = _maximum_length_sequence(max(2, int(steps // clock).bit_length()))
        columns.append(bits[(np.arange(steps) // clock + int((start + 0.37 * position) * len(bits))) % len(bits)])
    return np.column_stack(columns)


@cache
def _maximum_length_sequence(registers: int) -> Floats:
    return np.asarray(max_len_seq(registers)[0], dtype=float)


def steps(settings: Floats, steps: int, position: int) -> Floats:
    """Up and down in turn. The settings are the period and the share of it spent up."""
    period = np.rint(_between(settings[0], 2, steps))
    phase = (np.arange(steps)[:, None] + 0.5) / period + position / 4
    return (phase % 1 < 0.1 + 0.8 * settings[1]).astype(float)


def chirp(settings: Floats, steps: int, position: int) -> Floats:
    """A sine whose frequency sweeps logarithmically, from the first setting to the second."""
    start, end = _between(settings, 0.5 / steps, 0.5)
    frequency = start * (end / start) ** np.linspace(0, 1, steps)[:, None]
    return np.asarray(0.5 + 0.5 * np.sin(2 * np.pi * np.cumsum(frequency, axis=0) + position * np.pi / 2))


def multisine(settings: Floats, steps: int, position: int) -> Floats:
    """Equal tones spread over the band between the two settings, with Schroeder's phases for a low crest."""
    start, end = _between(settings, 0.5 / steps, 0.5)
    time, total = np.arange(steps, dtype=np.float32)[:, None], np.zeros((steps, len(start)), np.float32)
    for tone in range(_TONES):
        cycles = start * (end / start) ** (tone / (_TONES - 1))
        total += np.cos(time * (2 * np.pi * cycles).astype(np.float32) + np.pi * (tone**2 / _TONES + position / 2))
    return np.asarray((total - total.min(axis=0)) / np.maximum(np.ptp(total, axis=0), 1e-9), dtype=float)


SIGNALS: dict[str, Shape] = {
    "binary white noise": binary_white_noise,
    "PRBS": prbs,
    "steps": steps,
    "chirp": chirp,
    "multisine": multisine,
}


def realise(shape: Shape, space: InputSpace, settings: Floats) -> Floats:
    """Admissible sequences from `settings` (chosen inputs, SETTINGS_PER_INPUT, candidates).

    An input's last two settings place the signal's lower and upper value in its usual range.
    """
    batch = np.zeros((*space.given.shape, settings.shape[-1]))
    for position, (j, own) in enumerate(zip(space.bounds.free, settings, strict=True)):
        hold, (low, high) = space.bounds.hold[j], space.bounds.usual[j]
        unit = shape(own[:SHAPE_SETTINGS], -(-space.samples // hold), position)
        bottom, top = low + (high - low) * own[SHAPE_SETTINGS:]
        batch[:, j] = (bottom + (top - bottom) * unit)[np.arange(space.samples) // hold]
    return space.nearest(batch)


def assorted_signals(space: InputSpace, rng: np.random.Generator) -> Floats:
    """A batch of untuned signals of every kind, at full amplitude and at parts of it."""
    if not len(space.bounds.free):
        return space.given[..., None]
    batches = []
    for shape in SIGNALS.values():
        settings = rng.random((len(space.bounds.free), SETTINGS_PER_INPUT, _ASSORTED))
        settings[:, SHAPE_SETTINGS:, 0] = 0, 1
        settings[:, -1, -1] = settings[:, -2, -1] + 0.1 * (0.5 - settings[:, -2, -1])
        batches.append(realise(shape, space, settings))
    return np.concatenate(batches, axis=2)
