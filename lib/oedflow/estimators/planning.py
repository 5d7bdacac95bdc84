"""Setting up an experiment: checking that the model runs on it, and finding how finely it must be integrated."""

import math
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import MEAN, SD, VALUE
from oedflow.errors import ModelFailure
from oedflow.estimators.extended.linearised import LinearisedFilter
from oedflow.estimators.extended.linearised_kernel import Steps
from oedflow.estimators.extended.prediction import Predictor, approximate_likelihood, noise_free_laws
from oedflow.estimators.matrices import generalised_inverse
from oedflow.estimators.setup import Setup
from oedflow.experiment.events import Substeps
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.simulate import simulate
from oedflow.formulas.syntax import as_text, names
from oedflow.model import faults
from oedflow.model.model import Model
from oedflow.model.precision import explain_imprecision, imprecise

TOLERANCES = (1e-7, 1e-9, 1e-11)
AGREEMENT = 1e-4
"""The most by which a hundredth of the tolerance may move the outputs or a derivative, as a share of their size."""
UNSEEN = 1e-9
"""A change of this many standard deviations of the noise shows in no data, as after a pulse has died away."""
_ROUNDING = 1e-12
SUBSTEPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
NOISE_AGREEMENT = 0.004
"""The most by which twice the substeps may move log det, or the log of a predicted variance."""


def plan(model: Model, experiment: Experiment, theta: Floats | None = None) -> Setup:
    """By default at the nominal parameters. Raises ModelFailure if the model cannot run."""
    setup = Setup(model, model.nominal if theta is None else theta, experiment)
    if not model.states:
        return setup
    for shift, value in zip(model.spec.shifts, model.shifts(setup.theta), strict=True):
        if not value >= 0:
            raise ModelFailure(
                f"The time {as_text(shift)} is {value:.3g}. Give its parameters bounds that keep it above 0."
            )
    run = simulate(model, setup.theta, experiment, scheduler=setup.scheduler)
    points = model.points(setup.theta, setup.schedule.row_drive, run.states[0])
    _refuse_rounding_error(model, points)
    if not model.has_process_noise:
        return _with_tolerance(setup, points)
    _refuse_infinite_slopes(setup, points)
    return _with_substeps(setup, run.outputs, points) if model.spec.needs_substeps else setup


def rough_setup(model: Model, experiment: Experiment, kicks: int = 4) -> Setup:
    """Unchecked, with this many kicks in the usual interval if the model needs any."""
    substeps = Substeps(experiment.period / kicks or math.inf, kicks=True)
    return Setup(model, model.nominal, experiment, substeps if model.spec.needs_substeps else Substeps())


def _refuse_rounding_error(model: Model, points: Floats) -> None:
    for law, where in (("initial", points[:, :1]), ("dynamics", points), ("output", points)):
        for sample in np.flatnonzero(imprecise(model, law, where))[:1]:
            cause = explain_imprecision(model, law, where[:, sample])
            raise ModelFailure(f"At sample {sample}, a formula of the model cannot be computed: {cause}.")


def _with_tolerance(setup: Setup, points: Floats) -> Setup:
    """Errors within tolerance on every step can still add up, over many oscillations or where runs diverge."""
    model, theta = setup.model, setup.theta
    coarse = _finite_laws(setup, points, TOLERANCES[0])
    if not model.is_integrated:
        return setup
    for tolerance in TOLERANCES:
        fine = _finite_laws(setup, points, tolerance / 100)
        if _laws_agree(coarse, fine, theta):
            return setup if tolerance == setup.tolerance else replace(setup, tolerance=tolerance)
        coarse = fine
    raise ModelFailure(
        f"The integrator cannot reach the accuracy needed over these {len(setup.experiment)} samples: errors in "
        "the last digits grow until they show, as in a chaotic run or one balanced on an unstable state. "
        "Change or shorten the input."
    )


def _finite_laws(setup: Setup, points: Floats, tolerance: float) -> Floats:
    """The measured outputs' laws with their derivatives, of shape (2, measurements, 1 + p)."""
    laws = noise_free_laws(setup, tolerance)
    for sample, output in np.argwhere(setup.experiment.measured & ~np.isfinite(laws).all(axis=(0, 3)))[:1]:
        raise _slope_failure(setup, points, sample, output, tolerance)
    return laws[:, setup.experiment.measured]


def _laws_agree(coarse: Floats, fine: Floats, theta: Floats) -> bool:
    sd = fine[SD, :, VALUE, None]
    gaps, sizes = (np.linalg.norm(laws / sd, axis=(0, 1)) for laws in (coarse - fine, fine))
    means = np.linalg.norm(fine[MEAN, :, VALUE] / sd[:, 0])
    sizes[VALUE] = min(sizes[VALUE], 1000 + 1e-4 * means)  # A mean must also be right beside its noise.
    negligible = (UNSEEN + _ROUNDING * means) / np.where(theta == 0, 1.0, np.abs(theta))
    return bool((gaps <= AGREEMENT * sizes + np.r_[UNSEEN, negligible]).all())


def _slope_failure(setup: Setup, points: Floats, row: int, output: int, tolerance: float) -> ModelFailure:
    """For an output whose derivatives are not finite, which a state's may have caused at an earlier step."""
    model, theta, n = setup.model, setup.theta, len(setup.model.states)
    run = LinearisedFilter(model, theta[None], setup.experiment, False, tolerance=tolerance, substeps=setup.substeps)
    schedule, history = run.schedule, run.traces(setup.experiment.inputs)[0].history[..., 0]
    for step, entry in np.argwhere(~np.isfinite(history[: schedule.row_steps[row] + 1, : n * (1 + len(theta))]))[:1]:
        if not step:
            return faults.start_failure(model, entry % n, theta, schedule.drive[0])
        run.advance(Steps(schedule.drive[:step, :, None], np.empty((step, 0)), run.routes[0].marks[:step]), theta[None])
        space = model.failed_integration(1 + len(theta) + n * (not model.is_deterministic), tolerance)
        point = model.points(theta, schedule.drive[step - 1], history[step - 1, :n])
        return faults.move_failure(model, entry % n, schedule.intervals[step - 1], point, space, slopes=True)
    return faults.output_failure(model, output, row, points[:, row])


def _refuse_infinite_slopes(setup: Setup, points: Floats) -> None:
    """Noise moves a state off a singular point at once, but not a parameter. Filters would drop such a slope."""
    model, theta, drive, n = setup.model, setup.theta, setup.schedule.drive, len(setup.model.states)
    at_rows = theta, setup.schedule.row_drive, points[:n].T
    laws = model.initial(theta, drive[0]), model.dynamics(*at_rows), model.observe(*at_rows)
    start, moves, outputs = (
        (np.isfinite(law.moments[..., : 1 + n]).all(axis=(0, -1)) & ~np.isfinite(law.moments).all(axis=(0, -1)))
        for law in laws
    )
    for state in np.flatnonzero(start)[:1]:
        raise faults.start_failure(model, state, theta, drive[0])
    for sample, state in np.argwhere(moves)[:1]:
        raise faults.move_failure(model, state, sample, points[:, sample], None, slopes=True)
    for sample, output in np.argwhere(outputs & setup.experiment.measured)[:1]:
        raise faults.output_failure(model, output, sample, points[:, sample])


def _with_substeps(setup: Setup, data: Floats, points: Floats) -> Setup:
    """From one kick in the longest interval down to many in the usual one, until twice as many change nothing."""
    experiment = setup.experiment
    longest = np.diff(experiment.times, prepend=experiment.start).max(initial=experiment.period)
    period = experiment.period or longest or 1.0
    coarser = period * 2.0 ** np.arange(math.ceil(math.log2(max(longest / period, 1.0)) - 1e-6), 0, -1)
    for length in [*coarser, *(period / count for count in SUBSTEPS)]:
        setups = [replace(setup, substeps=Substeps(length, factor, kicks=True)) for factor in (1, 2)]
        (first, coarse), (second, fine) = (_filtered(each, data, points) for each in setups)
        gaps = np.r_[np.sum(generalised_inverse(second) * (first - second)), (coarse - fine).mean(axis=1)]
        # A mean would hide the error after one long gap among many short intervals.
        worst = np.abs(coarse - fine).max() if length > period else 0.0
        if (np.abs(gaps) <= NOISE_AGREEMENT).all() and worst <= 5 * NOISE_AGREEMENT:
            return setups[0]
    raise ModelFailure(
        f"A state with noise settles too fast for the {SUBSTEPS[-1]} steps that a sample may have. Remove its noise, "
        "move that noise to the output, or sample more often."
    )


def _filtered(setup: Setup, data: Floats, points: Floats) -> tuple[Floats, Floats]:
    """By the extended Kalman filter on noise-free data: the information, and log variances (series, rows).

    They are the predicted outputs', and those of the states that the outputs read. An output such as x² at x = 0 hides
    its state from the filter, but not from the data.
    """
    model, thetas, n, experiment = setup.model, setup.theta[None, None], len(setup.model.states), setup.experiment
    laws = Predictor([setup], setup.tolerance)(thetas, data)[:, 0]
    for row, output in np.argwhere(experiment.measured & ~np.isfinite(laws).all(axis=(0, 3)))[:1]:
        raise _slope_failure(setup, points, row, output, setup.tolerance)
    information = approximate_likelihood([setup])(thetas, data).information[0, 0]
    run = LinearisedFilter(model, thetas[0], experiment, tolerance=setup.tolerance, substeps=setup.substeps)
    history = run.traces(experiment.inputs)[0].history[run.schedule.row_steps, :, 0]
    texts = [text for output in model.spec.outputs.values() for _, text in output if text]
    read = [any(state in names(model.spec.expand(text)) for text in texts) for state in model.states]
    variances = np.diagonal(history[:, -n * n :].reshape(-1, n, n), axis1=1, axis2=2)[:, read].T
    series = np.vstack([np.where(experiment.measured, laws[SD, ..., VALUE] ** 2, 0.0).T, variances])
    if not np.isfinite(information).all() or not np.isfinite(variances).all():
        raise ModelFailure(
            "The model fails just beside these parameters' values. Move them off the edge of its domain."
        )
    return information, np.log(np.where(series > 0, series, 1.0))
