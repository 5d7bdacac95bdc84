"""Setting up an experiment: checking that the model runs on it, and finding how finely it must be integrated."""

from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import MEAN, SD, VALUE
from oedflow.errors import ModelFailure
from oedflow.estimators.extended import prediction
from oedflow.estimators.extended.linearised import LinearisedFilter
from oedflow.estimators.matrices import generalised_inverse
from oedflow.estimators.setup import Experiment
from oedflow.experiment.simulate import simulate
from oedflow.experiment.stages import stages_of
from oedflow.formulas.syntax import names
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


def plan(model: Model, inputs: Floats, theta: Floats | None = None, measured: np.ndarray | None = None) -> Experiment:
    """By default it has the nominal parameters and measures everything. Raises ModelFailure if it cannot run."""
    theta, inputs = model.nominal if theta is None else theta, np.asarray(inputs, dtype=float)
    if measured is None:
        measured = np.ones((len(inputs), len(model.outputs)), dtype=bool)
    run = simulate(model, theta, inputs, measured=measured)
    experiment, points = (
        Experiment(model, theta, inputs, measured, stages_of(model)),
        model.points(theta, inputs, run.states[0]),
    )
    _refuse_rounding_error(model, points)
    if not model.has_process_noise:
        return _with_tolerance(experiment, points)
    _refuse_infinite_slopes(experiment, points)
    return _with_substeps(experiment, run.outputs, points) if model.is_integrated else experiment


def _refuse_rounding_error(model: Model, points: Floats) -> None:
    for law, where in (("initial", points[:, :1]), ("dynamics", points), ("output", points)):
        for sample in np.flatnonzero(imprecise(model, law, where))[:1]:
            cause = explain_imprecision(model, law, where[:, sample])
            raise ModelFailure(f"At sample {sample}, a formula of the model cannot be computed: {cause}.")


def _with_tolerance(experiment: Experiment, points: Floats) -> Experiment:
    """Errors within tolerance on every step can still add up, over many oscillations or where runs diverge."""
    model, theta, inputs = experiment.model, experiment.theta, experiment.inputs
    coarse = _finite_laws(experiment, points, TOLERANCES[0])
    if not model.is_integrated:
        return experiment
    for tolerance in TOLERANCES:
        fine = _finite_laws(experiment, points, tolerance / 100)
        if _laws_agree(coarse, fine, theta):
            return replace(experiment, tolerance=tolerance)
        coarse = fine
    raise ModelFailure(
        f"The integrator cannot reach the accuracy needed over these {len(inputs)} samples: errors in the last digits "
        "grow until they show, as in a chaotic run or one balanced on an unstable state. Change or shorten the input."
    )


def _finite_laws(experiment: Experiment, points: Floats, tolerance: float) -> Floats:
    """The measured outputs' laws with their derivatives, of shape (2, measurements, 1 + p)."""
    laws = prediction.sensitivities(experiment.model, experiment.theta, experiment.inputs, tolerance)
    for sample, output in np.argwhere(experiment.measured & ~np.isfinite(laws).all(axis=(0, 3)))[:1]:
        raise _slope_failure(experiment, points, sample, output, tolerance)
    return laws[:, experiment.measured]


def _laws_agree(coarse: Floats, fine: Floats, theta: Floats) -> bool:
    sd = fine[SD, :, VALUE, None]
    gaps, sizes = (np.linalg.norm(laws / sd, axis=(0, 1)) for laws in (coarse - fine, fine))
    means = np.linalg.norm(fine[MEAN, :, VALUE] / sd[:, 0])
    sizes[VALUE] = min(sizes[VALUE], 1000 + 1e-4 * means)  # A mean must also be right beside its noise.
    negligible = (UNSEEN + _ROUNDING * means) / np.where(theta == 0, 1.0, np.abs(theta))
    return bool((gaps <= AGREEMENT * sizes + np.r_[UNSEEN, negligible]).all())


def _slope_failure(experiment: Experiment, points: Floats, sample: int, output: int, tolerance: float) -> ModelFailure:
    """For an output whose derivatives are not finite, which a state's may have caused at an earlier sample."""
    model, theta, n = experiment.model, experiment.theta, len(experiment.model.states)
    linearisation = LinearisedFilter(model, theta[None], informs=False, tolerance=tolerance)
    history = linearisation.run(experiment.inputs[: sample + 1, :, None], record=True).history
    for earlier, row in np.argwhere(~np.isfinite(history[:, : n * (1 + len(theta)), 0]))[:1]:
        if not earlier:
            return faults.start_failure(model, row % n, theta)
        linearisation.run(experiment.inputs[:earlier, :, None])
        space = model.failed_integration(1 + len(theta) + n * (not model.is_deterministic), tolerance)
        return faults.move_failure(model, row % n, earlier - 1, points[:, earlier - 1], space, slopes=True)
    return faults.output_failure(model, output, sample, points[:, sample])


def _refuse_infinite_slopes(experiment: Experiment, points: Floats) -> None:
    """Noise moves a state off a singular point at once, but not a parameter. Filters would drop such a slope."""
    model, theta, inputs, n = experiment.model, experiment.theta, experiment.inputs, len(experiment.model.states)
    laws = model.initial(theta), model.dynamics(theta, inputs, points[:n].T), model.observe(theta, inputs, points[:n].T)
    start, moves, outputs = (
        (np.isfinite(law.moments[..., : 1 + n]).all(axis=(0, -1)) & ~np.isfinite(law.moments).all(axis=(0, -1)))
        for law in laws
    )
    for state in np.flatnonzero(start)[:1]:
        raise faults.start_failure(model, state, theta)
    for sample, state in np.argwhere(moves)[:1]:
        raise faults.move_failure(model, state, sample, points[:, sample], None, slopes=True)
    for sample, output in np.argwhere(outputs & experiment.measured)[:1]:
        raise faults.output_failure(model, output, sample, points[:, sample])


def _with_substeps(experiment: Experiment, data: Floats, points: Floats) -> Experiment:
    model = experiment.model
    found: dict[int, tuple[Floats, Floats]] = {}
    for substeps in SUBSTEPS:
        for count in {substeps, 2 * substeps} - found.keys():
            found[count] = _filtered(replace(experiment, stages=stages_of(model, count)), data, points)
        (first, coarse), (second, fine) = found[substeps], found[2 * substeps]
        gaps = np.r_[np.sum(generalised_inverse(second) * (first - second)), coarse - fine]
        if (np.abs(gaps) <= NOISE_AGREEMENT).all():
            return replace(experiment, stages=stages_of(model, substeps))
    raise ModelFailure(
        f"A state with noise settles too fast for the {SUBSTEPS[-1]} steps that a sample may have. Remove its noise, "
        "move that noise to the output, or shorten sample_time."
    )


def _filtered(experiment: Experiment, data: Floats, points: Floats) -> tuple[Floats, Floats]:
    """By the extended Kalman filter on noise-free data: the information, and mean log variances.

    They are the predicted outputs', and those of the states that the outputs read. An output such as x² at x = 0 hides
    its state from the filter, but not from the data.
    """
    model, theta, n = experiment.model, experiment.theta[None], len(experiment.model.states)
    laws = prediction.predict(experiment, theta, data)[:, 0]
    for sample, output in np.argwhere(experiment.measured & ~np.isfinite(laws).all(axis=(0, 3)))[:1]:
        raise _slope_failure(experiment, points, sample, output, experiment.tolerance)
    information = prediction.likelihoods(experiment, theta, data).information[0]
    linearisation = LinearisedFilter(model, theta, tolerance=experiment.tolerance, stages=experiment.stages)
    history = (
        replace(linearisation, measured=experiment.measured).run(experiment.inputs[..., None], record=True).history
    )
    texts = [text for output in model.spec.outputs.values() for _, text in output if text]
    read = [any(state in names(model.spec.expand(text)) for text in texts) for state in model.states]
    variances = np.diagonal(history[:, -n * n :, 0].reshape(-1, n, n), axis1=1, axis2=2)[:, read].T
    series = [laws[SD, ..., VALUE][experiment.measured] ** 2, *variances]
    if not np.isfinite(information).all() or not np.isfinite(variances).all():
        raise ModelFailure(
            "The model fails just beside these parameters' values. Move them off the edge of its domain."
        )
    return information, np.array([np.log(values[values > 0]).sum() / max(len(values), 1) for values in series])
