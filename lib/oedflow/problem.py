"""What is asked of the library, whether or not the model has states."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.estimators.settings import EstimatorSettings
from oedflow.experiment.constraints import InputSpec
from oedflow.experiment.experiment import Experiment, repeats
from oedflow.experiment.protocols import ProtocolSpace
from oedflow.experiment.requirements import Relation
from oedflow.goals.settings import CriterionSpec
from oedflow.model.belief import Belief
from oedflow.model.model import Model
from oedflow.optimise.settings import Search
from oedflow.seeds import generator
from oedflow.sequential.settings import NextRun


@dataclass(frozen=True)
class Problem:
    name: str
    seed: int
    model: Model
    model_name: str
    belief: Belief
    """Its mean is the model's nominal values."""
    constraints: Mapping[str, InputSpec]
    """What each input may do. A case that is only for fits may leave inputs out."""
    template: Callable[[], Experiment]
    """The clock and the given inputs of the experiment to design. It refuses a case that states none."""
    protocols: Callable[[], ProtocolSpace] | None
    """If a dynamic case is designed as protocols. Its template is then only a typical experiment."""
    required: Sequence[Relation]
    goal: CriterionSpec
    rivals: Mapping[str, Model]
    """For criterion T."""
    precision: Mapping[str, float]
    """The relative standard errors that are wanted."""
    limits: Mapping[str, tuple[float, float]]
    final: Mapping[str, tuple[float, float]]
    previous: list[Experiment]
    estimator: EstimatorSettings
    search: Search
    next: NextRun
    simulations: int
    known: Floats | float
    """Information on the parameters beside that of the `previous` experiments."""

    def rng(self, *purpose: str) -> np.random.Generator:
        return generator(self.seed, self.name, *purpose)

    @property
    def has_limits(self) -> bool:
        return bool(self.limits or self.final)

    @property
    def is_searched_exactly(self) -> bool:
        """Whether the information that steers a search is the one that is reported."""
        return self.model.is_deterministic and (not self.model.variations or self.estimator.method == "linearised")

    def with_protocols(self, space: ProtocolSpace) -> Self:
        return replace(self, protocols=lambda: space, template=space.typical)

    def after(self, data: Sequence[Experiment]) -> Self:
        """With these first among the previous experiments. One of those that they repeat, or carry out, counts once."""
        earlier = [each for each in self.previous if not repeats(each, data, ordered=bool(self.model.states))]
        return replace(self, previous=[*(each for each in data if each.measured.any()), *earlier])

    @property
    def records(self) -> list[Experiment]:
        return [each for each in self.previous if each.outputs is not None]

    def every_constraint(self) -> list[InputSpec]:
        for name in self.model.inputs:
            if name not in self.constraints:
                raise UserError(f"cases.{self.name}.inputs.{name}: this input is missing. Give its levels or range.")
        return [self.constraints[name] for name in self.model.inputs]
