"""The tables and claims of El Abiad, Le Brusquet and Davoust, from the replication's numbers."""

from typing import Any

from oedflow.estimates import Estimate
from oedflow.report.claims import Claim, Findings
from oedflow.report.tables import Rows

_SCALE = 1000
_EXPLANATION = (
    "The paper does not give its target, so the digits of its Table 1 cannot be tested; its ranking can. "
    "Each number is a paired difference in mean IQE × {scale} after {added} added runs, over an ensemble of "
    "targets, whose size is the integral of the squared model error. The rows on bayes go beyond the paper: "
    "they give the share that it saves of conditional's error above the best approximation."
)


def table_one(numbers: dict[str, Any]) -> Rows:
    printed, means = numbers["printed"], numbers["example"]["means"]
    return [
        [f"Mean IQE × {_SCALE}", *means],
        ["Printed", *(f"{_SCALE * printed[rule]:.1f}" if rule in printed else "" for rule in means)],
        ["Ours, on another target", *map(_cell, means.values())],
    ]


def ensemble_table(numbers: dict[str, Any]) -> Rows:
    rows = [[f"Mean IQE × {_SCALE}", "Floor", *numbers["example"]["means"], "Targets with the paper's ranking"]]
    for entry in numbers["ensembles"]:
        share = f"{entry['ranking_holds']['value']:.0%} of {entry['targets']}" if entry["targets"] > 1 else ""
        floor = f"{_SCALE * entry['floor']['value']:.1f}"
        rows.append([entry["title"], floor, *map(_cell, entry["means"].values()), share])
    return rows


def extension_table(numbers: dict[str, Any]) -> Rows:
    counts = numbers["extensions"][0]["ratios"]
    return [
        ["Excess IQE of bayes over that of conditional", *(f"{count} runs added" for count in counts)],
        *(
            [entry["title"], *(str(Estimate.from_json(ratio)) for ratio in entry["ratios"].values())]
            for entry in numbers["extensions"]
        ),
    ]


def findings(numbers: dict[str, Any]) -> Findings:
    printed, claims = numbers["printed"], []
    for entry in numbers["ensembles"]:
        for pair in entry["gains"] if entry["targets"] > 1 else []:
            worse, better = pair["worse"], pair["better"]
            gap = _SCALE * (printed[worse] - printed[better]) if worse in printed else None
            claims.append(Claim(f"{entry['title']}: {better} beats {worse}", ">", _scaled(pair["gain"]), gap))
    for entry in numbers["extensions"]:
        for count, ratio in entry["ratios"].items():
            statement = f"{entry['title']}: bayes beats conditional after {count} runs"
            claims.append(Claim(statement, ">", Estimate(1.0) - Estimate.from_json(ratio), group="Beyond the paper"))
    return Findings(numbers["title"], _EXPLANATION.format(scale=_SCALE, added=numbers["table_at"]), claims)


def _scaled(content: dict[str, float]) -> Estimate:
    estimate = Estimate.from_json(content)
    return Estimate(_SCALE * estimate.value, _SCALE * estimate.se, _SCALE * estimate.spread)


def _cell(content: dict[str, float]) -> str:
    estimate = _scaled(content)
    return f"{estimate.value:.1f} ± {estimate.se:.1f}"
