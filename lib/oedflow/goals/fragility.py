"""Whether a design survives a slightly wrong guess and the rounding of its inputs.

A design for exact values may sit on an edge, such as a sample just after a lag or a run balanced between two stable
states. It then promises information that no real experiment would collect.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.model.belief import GUESS, Belief
from oedflow.model.model import Model

LEAST_SHARE = 0.5
"""A design that keeps less of its information than this is fragile."""
HOPELESS = 1 / 30
"""Where even a design made for the doubt keeps less than this, no design serves it all, and the doubt is halved."""
NARROWINGS = 16
DIGITS = 4


def nearby(model: Model, offsets: Floats) -> Floats:
    """The nominal values, then each parameter lowered by its offset, then each raised, within the bounds."""
    steps = np.vstack([np.zeros_like(offsets), -np.diag(offsets), np.diag(offsets)])
    return np.clip(model.nominal + steps, *model.bounds.T)


def rounded(inputs: Floats, low: Floats, high: Floats) -> Floats:
    """To four digits, of the value or of its range's width if that is less."""
    sizes = np.minimum(np.abs(inputs), high - low)
    units = 10 ** (np.floor(np.log10(np.where(sizes > 0, sizes, 1.0))) + 1 - DIGITS)
    return np.clip(np.round(inputs / units) * units, np.minimum(low, inputs), np.maximum(high, inputs))


def shares_kept(values: Floats, offsets: Floats) -> Floats:
    """For each parameter with an offset, from the criterion at `nearby`, which is -inf where the model fails."""
    if values[0] == -np.inf:
        return np.ones_like(offsets)
    return np.where(offsets > 0, np.exp(np.minimum(values[1:].reshape(2, -1).min(axis=0) - values[0], 0)), 1.0)


def is_fragile(shares: Floats) -> bool:
    return bool(shares.min() < LEAST_SHARE)


def surviving[Found](
    belief: Belief, design_for: Callable[[Belief], Found], kept: Callable[[Found, Floats], Floats]
) -> Found:
    """The design for the stated values or, if that is fragile, for as much doubt in them as a design can serve.

    `kept` gives a design's `shares_kept` for some offsets. `design_for` raises UserError where there is no design.
    """
    plain, doubts = design_for(belief), belief.guesses
    for _ in range(NARROWINGS if doubts.any() else 0):
        if not is_fragile(shares := kept(plain, doubts)):
            break
        with suppress(UserError):  # Some of the values may be outside the model's domain.
            averaged = design_for(replace(belief, doubts=doubts))
            if (shares := kept(averaged, doubts)).min() >= HOPELESS:
                return averaged
        doubts = np.where(shares <= max(shares.min(), HOPELESS), doubts / 2, doubts)
    return plain


def assumed_sds(model: Model, belief: Belief) -> dict[str, float] | None:
    """The doubt that a design was averaged over, if any."""
    return {name: sd for name, sd in zip(model.parameters, belief.doubts.tolist(), strict=True) if sd} or None


def warnings(model: Model, belief: Belief, shares: Floats) -> list[str]:
    found = []
    if belief.doubts.any():
        narrowed = np.flatnonzero(belief.doubts < belief.guesses)
        exceptions = ", ".join(
            f"{100 * belief.doubts[j] / abs(belief.mean[j]):.2g}% for {model.parameters[j]}" for j in narrowed
        )
        found.append(
            f"The best design for the nominal values alone loses over half its information if one is {GUESS:.0%} off. "
            f"So designs are judged on average, as if each parameter without an sd had one of {GUESS:.0%}"
            f"{f' ({exceptions}, as no design serves more)' if exceptions else ''}. Give each its own sd, or 'sd: 0' "
            "if it is exact."
        )
    if is_fragile(shares):
        found.append(
            f"With {model.parameters[shares.argmin()]} {GUESS:.0%} off and the inputs rounded to {DIGITS} digits, "
            f"only {100 * shares.min():.2g}% of this design's information is left, so its errors hang on that guess."
        )
    return found
