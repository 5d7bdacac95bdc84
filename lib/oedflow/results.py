"""What the library answers. A summary's fields are the keys of `summary.json`, less any that are None."""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, NamedTuple

from oedflow.arrays import Floats
from oedflow.estimates import Estimate
from oedflow.experiment.experiment import Experiment

Named = dict[str, float]
Point = dict[str, float | str]


@dataclass(frozen=True)
class Baseline:
    name: str
    log_det: float
    efficiency: float
    """How many times it must be run to match."""
    log_det_se: float | None = None
    average_efficiency: float | None = None


@dataclass(frozen=True)
class Robustness:
    against: str
    parameters: dict[str, dict[str, list[float]]]
    """For each, the `values` that it was moved to and the `efficiency` there."""


@dataclass(frozen=True)
class KeptLimits:
    stated: dict[str, tuple[float, float]]
    kept: float
    final: dict[str, tuple[float, float]] | None = None


@dataclass(frozen=True)
class SearchRecord:
    method: str
    winner: str | None = None
    processes: list[dict[str, Any]] | None = None
    smoothness: int | None = None
    noise: float | None = None
    scores: list[float] | None = None
    peaks: list[float] | None = None


@dataclass(frozen=True)
class ScatterCheck:
    standard_errors: Named
    predicted: Named
    spread_ratio: Estimate
    spread_range: list[float]
    coverage: float
    failed: int
    holds: bool
    name: str | None = None


@dataclass(frozen=True)
class SimulatedFits:
    simulations: int
    design: ScatterCheck | None = None
    baseline: ScatterCheck | None = None


@dataclass(frozen=True)
class Support:
    support: list[Point]
    weights: list[float]
    efficiency_bound: float


@dataclass(frozen=True)
class DistinctRun:
    inputs: Point
    repeats: int
    means: Named


@dataclass(frozen=True)
class Curves:
    along: str
    values: list[float]
    held: list[Point]
    means: list[dict[str, list[float]]]


@dataclass(frozen=True)
class Sample:
    time: float
    measure: list[str]
    repeats: int
    window: list[float] | None = None
    """If it was chosen: where it may lie, with the others as planned, for the design to keep 95% of its efficiency."""
    joint_window: list[float] | None = None
    """The same if all the samples move at once."""


@dataclass(frozen=True)
class Change:
    time: float
    value: float | str


@dataclass(frozen=True)
class Group:
    """The experiments that follow one protocol."""

    experiments: int
    inputs: dict[str, list[Change]]
    """Each free input's doses, or its first value and its changes."""
    samples: list[Sample]


@dataclass(frozen=True)
class EffortCurve:
    """How the precision grows with one `measure` of effort: `samples`, `count` or `experiments`."""

    measure: str
    needed: int
    targets: Named
    sizes: list[int]
    relative_errors: dict[str, list[float]]


@dataclass(frozen=True)
class Separation:
    """From one rival, fitted to the model's noise-free outputs."""

    parameters: Named
    on_bound: list[str]
    sum_of_squares: float
    """Of the gaps that are left, in units of the noise."""
    mean_square: float


@dataclass(frozen=True)
class Selections:
    """For each model that made simulated data, the share of them on which it was ranked first."""

    simulations: int
    design: Named
    baseline: Named | None = None


@dataclass(frozen=True)
class Reading:
    """How one experiment was read."""

    file: str
    experiment: str | None
    rows: int
    clock: str | None
    start: float | None
    start_is: str | None


@dataclass(frozen=True)
class Assumed:
    noise: Named
    noise_source: dict[str, str]
    variance: Named | None = None
    length: Named | None = None
    priors: dict[str, str] | None = None


@dataclass(frozen=True)
class Disturbance:
    """In the output's unit and the clock's."""

    sd: float
    white_sd: float
    correlation_time: float | None = None
    period: float | None = None


@dataclass(frozen=True)
class ResidualCheck:
    """Of one output. What could not be tested is None."""

    autocorrelation: float | None
    white: bool | None
    follows_inputs: bool | None
    noise_ratio: float | None
    """The residuals' sd over the stated noise, if they contradict it."""
    size_range: float | None
    """Their largest sd over their least, if that changes with the output's level."""
    disturbance: Disturbance | None


@dataclass(frozen=True)
class PlainFit:
    """By least squares or maximum likelihood, with the errors taken to be white and the noise as stated."""

    parameters: Named
    standard_errors: Named


@dataclass(frozen=True)
class Individual:
    """Its most likely values of the parameters that vary."""

    experiment: str
    parameters: Named
    standard_errors: Named


@dataclass(frozen=True)
class Rival:
    model: str
    parameters: int
    """With those of its noise and its disturbances."""
    log_likelihood: float
    aicc: float
    weight: float
    disturbed: list[str]


@dataclass(frozen=True)
class Start:
    """What the next experiment is designed to start from."""

    source: str
    time: float
    states: Named
    sd: Named


@dataclass(frozen=True)
class Validation:
    files: list[str]
    measurements: int
    reestimated: Named
    fitted_rmse: Named
    """On the records that were fitted."""
    one_step_rmse: Named | None


@dataclass
class Precision:
    """The keys of every summary."""

    parameters: Named
    derived: Named | None
    """With the target of a `c` criterion. Their errors are among the `standard_errors`."""
    standard_errors: Named
    information: Floats
    """Per sample."""
    log_det: float
    log_det_se: float
    estimator: str
    samples: int
    warnings: list[str]


@dataclass
class Appraisal(Precision):
    """Of a design or a score."""

    criterion: str
    baselines: list[Baseline] = field(default_factory=list)
    assumed_sd: Named | None = None
    robustness: Robustness | None = None
    limits: KeptLimits | None = None
    search: SearchRecord | None = None
    estimator6: Estimate | None = None
    evidence: SimulatedFits | None = None
    efficiency_bound: float | None = None
    optimum: Support | None = None
    runs: list[DistinctRun] | None = None
    curves: Curves | None = None
    groups: list[Group] | None = None
    bound_is_for_these_inputs: bool | None = None
    """Whether the `efficiency_bound` compares only with other sampling times."""
    effort: EffortCurve | None = None
    discrimination: dict[str, Separation] | None = None
    selections: Selections | None = None


@dataclass
class FitSummary(Precision):
    """Of `fit` and `next`. Before there are enough data to fit, it has the nominal values."""

    measurements: int
    missing: int
    files: list[str]
    experiments: list[Reading]
    ignored_columns: dict[str, list[str]]
    correlations: Floats | None = None
    log_likelihood: float | None = None
    on_bound: list[str] | None = None
    undetermined: list[str] | None = None
    starts: int | None = None
    trusted: bool | None = None
    noise: Named | None = None
    intervals: dict[str, list[float]] | None = None
    residuals: dict[str, ResidualCheck] | None = None
    experiments_agree: bool | None = None
    plain: PlainFit | None = None
    individuals: list[Individual] | None = None
    rivals: list[Rival] | None = None
    rmse: Named | None = None
    validation: Validation | None = None
    next_start: Start | None = None
    next: list[Point] | None = None
    rule: str | None = None
    criterion: str | None = None
    """If the rule follows the case's."""
    assumed: Assumed | None = None
    best_approximation: Named | None = None
    next_experiment: Appraisal | None = None


@dataclass(frozen=True)
class Band:
    """A signal's noise-free run, and the band that holds 95% of the runs."""

    name: str
    kind: str
    limits: tuple[float, ...]
    nominal: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Prospect:
    """What to expect of one experiment."""

    response: list[Band] = field(default_factory=list)
    times: Floats | None = None
    """Of the response, if it has more rows than the design."""
    rivals: dict[str, dict[str, Floats]] | None = None
    """Each one's outputs, at its closest fit."""


@dataclass(frozen=True)
class Cloud:
    """Estimates from simulated experiments, and their predicted covariance."""

    covariance: Floats
    estimates: Floats


@dataclass(frozen=True)
class Details(Prospect):
    """What the report draws, which is the content of `evidence.json`. Its own prospect is the first experiment's."""

    others: list[Prospect] = field(default_factory=list)
    fits: dict[str, Cloud] = field(default_factory=dict)


class Design(NamedTuple):
    experiments: list[Experiment]
    summary: Appraisal
    baseline: list[Experiment]
    """The best usual choice, if there is one."""
    details: Details = Details()


def as_mapping(result: Any) -> Any:
    """A result in mappings and lists, for `oedflow.files.to_json`."""
    if is_dataclass(result):
        result = {each.name: getattr(result, each.name) for each in fields(result)}
    if isinstance(result, dict):
        return {key: as_mapping(value) for key, value in result.items() if value is not None}
    return [as_mapping(item) for item in result] if isinstance(result, list) else result
