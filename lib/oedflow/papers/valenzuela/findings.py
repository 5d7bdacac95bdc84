"""Table I of Valenzuela et al. and the paper's claims, from the scores of each input."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimates import Estimate
from oedflow.files import read_json
from oedflow.io.config.input_paper import InputPaper, PrintedTable, Statement
from oedflow.report.claims import Claim, Findings
from oedflow.report.tables import Rows

_BLOCKS = 20
_EXPLANATION = (
    "Unless stated, a number is a log det per sample, or the difference of two. Ours is by the paper's "
    "estimator (6), on fresh simulations. Truth is the Fisher information of the same input, by a "
    "Kalman or grid filter."
)


class Scores(NamedTuple):
    estimator6: Estimate
    truth: Estimate


def read_scores(path: str | Path) -> Scores:
    """From a case's summary, or a baseline's."""
    summary = read_json(path)
    truth = {"value": summary["log_det"], "se": summary["log_det_se"]}
    return Scores(Estimate.from_json(summary["estimator6"]), Estimate.from_json(truth))


def table_rows(table: PrintedTable, scores: Mapping[str, Scores]) -> Rows:
    rows = [["Reading", "log det of", *table.printed]]
    rows.append(["Paper", "Estimator (6)", *(f"{value:.2f}" for value in table.printed.values())])
    for reading, names in table.readings.items():
        rows.append([reading, "Estimator (6)", *(str(scores[name].estimator6) for name in names)])
        rows.append(["", "True information", *(str(scores[name].truth) for name in names)])
    return rows


def table_numbers(table: PrintedTable, scores: Mapping[str, Scores]) -> Rows:
    """The same table with one number to a cell."""
    rows = [["reading", "input", "printed", "estimator6", "estimator6_se", "truth", "truth_se"]]
    for reading, names in table.readings.items():
        for (heading, printed), name in zip(table.printed.items(), names, strict=True):
            numbers = [f"{number:.4f}" for score in scores[name] for number in (score.value, score.se)]
            rows.append([reading, heading, str(printed), *numbers])
    return rows


def findings(paper: InputPaper, scores: Mapping[str, Scores], general: Sequence[Claim]) -> Findings:
    """The `general` claims count under the first reading."""
    claims = [replace(claim, group=next(iter(paper.table.readings))) for claim in general]
    for reading, names in paper.table.readings.items():
        entries = [
            Statement(says=f"Table I: {heading}", of=name, printed=printed)
            for (heading, printed), name in zip(paper.table.printed.items(), names, strict=True)
        ]
        claims += [_claim(each, scores, reading) for each in [*paper.claims.get(reading, []), *entries]]
    return Findings(paper.title, _EXPLANATION, claims)


def figure_claims(normality: Mapping[str, Any], inputs: Floats, search: Mapping[str, Any]) -> list[Claim]:
    """What the paper reads from its three figures."""
    p_value = Estimate.from_json({"value": normality["shapiro_wilk_p"]})
    # Means of long blocks are close to independent, even where the samples are not.
    offset = Estimate.of([block.mean() for block in np.array_split(inputs, min(_BLOCKS, len(inputs)))])
    scores, starts = np.array(search["scores"], dtype=float), search["peaks"].count(None) + 1
    gain = Estimate.of(scores[starts:]) - Estimate.of(scores[:starts])
    return [
        Claim("Figure 1: the estimator's error is normal (Shapiro–Wilk)", "p", p_value),
        Claim("Figure 2: the input has an offset (size of its mean)", ">", replace(offset, value=abs(offset.value))),
        Claim("Figure 3: the search scores higher than its random starts", ">", gain),
    ]


def _claim(statement: Statement, scores: Mapping[str, Scores], reading: str) -> Claim:
    ours, truth = scores[statement.of]
    if statement.minus is not None:
        ours, truth = ours - scores[statement.minus].estimator6, truth - scores[statement.minus].truth
    if statement.above is None:
        return Claim(statement.says, "=", ours, statement.printed, truth, group=reading)
    return Claim(statement.says, ">", ours, statement.printed, truth, statement.above, reading)
