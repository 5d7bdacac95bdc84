"""The numbers behind the tables, figures and claims of El Abiad, Le Brusquet and Davoust."""

from itertools import pairwise
from typing import Any

from oedflow.sequential.comparison import SPACE_FILLING, Comparison
from oedflow.sequential.study_settings import SequentialPaper


def paper_numbers(paper: SequentialPaper, studies: dict[str, Comparison], titles: dict[str, str]) -> dict[str, Any]:
    printed = dict(sorted(paper.printed.items(), key=lambda entry: -entry[1]))
    ranking: list[str] = [*printed]
    example, added = studies[paper.example], paper.table_at
    return {
        "title": paper.title,
        "printed": printed,
        "table_at": added,
        "example": _ensemble(example, ranking, added)
        | {
            "curves": example.summary(),
            "losses": {rule: example.losses[rule][0, :, added] for rule in ranking},
            "fit": _first_experiment(example, paper.fit_at),
        },
        "ensembles": [{"title": titles[name]} | _ensemble(studies[name], ranking, added) for name in paper.ensembles],
        "extensions": [
            {
                "title": titles[name],
                "ratios": {
                    str(count): studies[name].excess_ratio("bayes", "conditional", count).to_json()
                    for count in (paper.early_at, added)
                },
            }
            for name in paper.extensions
        ],
    }


def _ensemble(study: Comparison, ranking: list[str], added: int) -> dict[str, Any]:
    pairs = [*pairwise(ranking), (SPACE_FILLING, ranking[-1])]
    return {
        "targets": len(study.floors),
        "floor": study.floor().to_json(),
        "means": {rule: study.loss(rule, added).to_json() for rule in [*ranking, SPACE_FILLING]},
        "gains": [
            {"worse": worse, "better": better, "gain": study.difference(worse, better, added).to_json()}
            for worse, better in pairs
        ],
        # One target gives a share of 0 or 1, with no error to judge it by.
        "ranking_holds": study.ranking_share(ranking, added).to_json() if len(study.floors) > 1 else None,
    }


def _first_experiment(study: Comparison, added: int) -> dict[str, Any]:
    first = study.first
    count = len(first["L/runs"]) - len(first["L/curves"]) + 1 + added
    return {
        "added": added,
        "grid": first["grid"][:, 0],
        "target": first["target"],
        "rules": {
            rule: {
                "runs": first[f"{rule}/runs"][:count, 0],
                "values": first[f"{rule}/values"][:count],
                "curve": first[f"{rule}/curves"][added],
            }
            for rule in ("L", "conditional")
        },
    }
