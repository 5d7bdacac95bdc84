"""What each result is made from.

Snakemake judges only the files that lead to the targets it was given. A recipe shows whether any other file is
current: it is a hash of the parameters of the rule that makes the file, and of the recipes of that rule's inputs.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any


def recipes_of(targets: Iterable[str], rules: Iterable[Any]) -> dict[Path, str]:
    """For the targets, and for every file that Snakemake's `rules` make on the way to them."""
    outputs = [(output, rule) for rule in rules for output in rule.output]
    recipes: dict[Path, str] = {}

    def recipe(path: str) -> str | None:
        if Path(path) not in recipes:
            for output, rule in outputs:
                if match := output.match(path):
                    add_job(rule, match.groupdict())
                    break
        return recipes.get(Path(path))

    def add_job(rule: Any, wildcards: dict[str, str]) -> None:
        params = [param(SimpleNamespace(**wildcards)) if callable(param) else param for param in rule.params]
        inputs = [recipe(str(file.apply_wildcards(wildcards))) for file in rule.input if not callable(file)]
        digest = hashlib.sha256(repr((params, inputs)).encode()).hexdigest()[:16]
        recipes.update({Path(file.apply_wildcards(wildcards)): digest for file in rule.output})

    for target in targets:
        recipe(str(target))
    return recipes
