"""A paper's claims, and the one rule that turns numbers into a verdict."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Self

from oedflow.estimates import Estimate
from oedflow.files import read_json, write_json

ERRORS = 3
SIGNIFICANCE = 0.01

RULE = f"""\
- A **value** (=) holds if it is within {ERRORS} standard deviations of the printed one. That deviation \
combines our standard error with the scatter of a single run, because the paper prints a single run.
- An **ordering** (>) holds if the difference is more than {ERRORS} standard errors above its threshold, \
fails if it is that far below, and is otherwise undecided.
- A **distribution** (p) holds unless its test rejects it at p < {SIGNIFICANCE}.
"""

Verdict = Literal["yes", "no", "undecided"]


@dataclass(frozen=True)
class Claim:
    statement: str
    test: Literal["=", ">", "p"]
    ours: Estimate
    """By the paper's own method."""
    printed: float | None = None
    """The paper's number. A value is tested against it."""
    truth: Estimate | None = None
    """The same quantity without the method's bias, where that is known."""
    threshold: float = 0.0
    """What an ordering's number must exceed."""

    @property
    def reproduced(self) -> Verdict:
        return self._judge(self.ours)

    @property
    def true(self) -> Verdict | None:
        return None if self.truth is None else self._judge(self.truth)

    def _judge(self, estimate: Estimate) -> Verdict:
        if math.isnan(estimate.value + estimate.se):
            return "undecided"
        if self.test == "p":
            return "yes" if estimate.value >= SIGNIFICANCE else "no"
        if self.test == "=":
            assert self.printed is not None
            deviation = math.hypot(estimate.se, self.ours.spread)
            return "yes" if abs(estimate.value - self.printed) <= ERRORS * deviation else "no"
        margin = estimate.value - self.threshold
        if abs(margin) <= ERRORS * estimate.se:
            return "undecided"
        return "yes" if margin > 0 else "no"


@dataclass(frozen=True)
class Findings:
    """One paper's section of the verdict page. All of it is plain text."""

    title: str
    explanation: str
    """What the numbers are, in a few sentences."""
    claims: list[Claim]

    def write(self, path: str | Path) -> None:
        write_json(path, asdict(self))

    @classmethod
    def read(cls, path: str | Path) -> Self:
        content = read_json(path)
        claims = [
            Claim(**claim | {key: Estimate.from_json(claim[key]) for key in ("ours", "truth") if claim[key]})
            for claim in content["claims"]
        ]
        return cls(**content | {"claims": claims})
