"""A paper's claims, and the one rule that turns numbers into a verdict."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Self

from oedflow.estimates import Estimate
from oedflow.files import read_json, write_json

ERRORS = 3
SIGNIFICANCE = 0.01
NEGLIGIBLE = 0.05

RULE = (
    f'- A **value** ("within") holds if it is within {ERRORS} standard deviations of the printed one. That '
    "deviation combines our standard error with the scatter of a single run, because a paper prints a single "
    f"run. The truth has no such scatter: it must be within {NEGLIGIBLE} plus {ERRORS} standard errors.\n"
    f'- An **ordering** ("above") holds if its number is more than {ERRORS} standard errors above the '
    "threshold, fails if it is that far below, and is otherwise undecided.\n"
    f'- A **distribution** ("p") holds unless its test rejects it at p < {SIGNIFICANCE}.\n'
)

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
    group: str = ""
    """Claims are counted and shown by group, such as each reading of an ambiguous paper."""

    @property
    def tolerance(self) -> float:
        """How far our value may be from the printed one."""
        return ERRORS * math.hypot(self.ours.se, self.ours.spread)

    @property
    def reproduced(self) -> Verdict:
        return self._judge(self.ours, self.tolerance)

    @property
    def true(self) -> Verdict | None:
        return None if self.truth is None else self._judge(self.truth, NEGLIGIBLE + ERRORS * self.truth.se)

    def _judge(self, estimate: Estimate, tolerance: float) -> Verdict:
        if math.isnan(estimate.value + estimate.se):
            return "undecided"
        if self.test == "p":
            return "yes" if estimate.value >= SIGNIFICANCE else "no"
        if self.test == "=":
            assert self.printed is not None
            return "yes" if abs(estimate.value - self.printed) <= tolerance else "no"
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

    def groups(self) -> dict[str, list[Claim]]:
        names = dict.fromkeys(claim.group for claim in self.claims)
        return {name: [claim for claim in self.claims if claim.group == name] for name in names}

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
