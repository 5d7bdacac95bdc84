"""A case's `estimator`: how the information of a dynamic experiment is computed."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from oedflow.schema import Count, Misplaced, Positive, Section, one_of

MAX_PARTICLES = 1_000_000
MAX_STORED_NUMBERS = 600_000_000


class AutoEstimator(Section):
    method: Literal["auto"] = "auto"
    error: Annotated[Positive, Field(ge=1e-4)] = 0.005
    """The standard error of log det at which a Monte Carlo estimator stops."""


class KalmanEstimator(Section):
    method: Literal["kalman"]


class GridEstimator(AutoEstimator):
    method: Literal["grid"]  # type: ignore[assignment]


class ExtendedEstimator(AutoEstimator):
    method: Literal["extended"]  # type: ignore[assignment]


class ParticleEstimator(AutoEstimator):
    method: Literal["particle"]  # type: ignore[assignment]
    particles: Annotated[Count, Field(ge=256, le=MAX_PARTICLES)] = 256
    """The number to start with; it grows if the weights collapse or a bias shows."""


class LinearisedEstimator(Section):
    """The first-order matrix of a model with variation."""

    method: Literal["linearised"]


class FfbsiEstimator(Section):
    """Estimator (6) of Valenzuela et al. It is not consistent for the information."""

    method: Literal["ffbsi"]
    particles: Annotated[Count, Field(le=MAX_PARTICLES)] = 2500
    trajectories: Annotated[Count, Field(le=100_000)] = 100
    repeats: Annotated[Count, Field(le=10_000)] = 1
    pairing: Literal["printed", "shifted"] = "printed"
    rejection_limit: Count | None = None
    """The paper's N_limit. It changes the smoother's cost, not the law of its draws."""

    @model_validator(mode="after")
    def _check_limit(self) -> Self:
        if self.rejection_limit is not None and self.rejection_limit > self.trajectories + 1:
            raise Misplaced("above trajectories + 1 it changes nothing. Lower it", "rejection_limit")
        return self


EstimatorSettings = Annotated[
    AutoEstimator
    | KalmanEstimator
    | GridEstimator
    | ExtendedEstimator
    | ParticleEstimator
    | LinearisedEstimator
    | FfbsiEstimator,
    one_of(
        AutoEstimator,
        KalmanEstimator,
        GridEstimator,
        ExtendedEstimator,
        ParticleEstimator,
        LinearisedEstimator,
        FfbsiEstimator,
    ),
]
