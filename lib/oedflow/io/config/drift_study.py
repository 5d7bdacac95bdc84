"""The `drift_study` section: fits and next experiments on a plant with a disturbance that its model leaves out."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from oedflow.errors import suggestion
from oedflow.formulas.definition import ModelSpec
from oedflow.schema import Bounds, Count, Misplaced, Section


class DriftStudy(Section):
    model: str
    truth: str
    """A model with the same parameters, input and outputs, which makes the records and judges the designs."""
    samples: Annotated[Count, Field(ge=30, le=10_000)]
    levels: Bounds
    hold: Count
    """The records' input takes a random one of the two levels every so many samples."""
    records: Annotated[Count, Field(le=10_000)] = 200
    designs: Annotated[Count, Field(ge=2, le=100)] = 6
    """How many of the records a next experiment is designed for."""

    def check_against(self, models: Mapping[str, ModelSpec]) -> None:
        for key, name in (("model", self.model), ("truth", self.truth)):
            if name not in models:
                raise Misplaced(f"no such model. {suggestion(name, models)}", key)
            if len(models[name].inputs) != 1 or not models[name].states or models[name].is_continuous:
                raise Misplaced("the study needs one input, and states in discrete time. Name such a model", key)
        own, truth = models[self.model], models[self.truth]
        if any(list(getattr(own, key)) != list(getattr(truth, key)) for key in ("parameters", "inputs", "outputs")):
            raise Misplaced("it needs the model's parameters, input and outputs, in the same order", "truth")
        if self.designs > self.records:
            raise Misplaced("there are fewer records than that. Lower it", "designs")


class DriftJob(Section):
    seed: int
    model: ModelSpec
    truth: ModelSpec
    study: DriftStudy
