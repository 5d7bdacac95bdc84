"""Simulating sequential experiments under each rule, with the same targets and the same noise for all."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from numpy.polynomial.legendre import legvander

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.experiment.region import Region, even_spread
from oedflow.formulas.parts import Output
from oedflow.inference.restarts import scattered
from oedflow.model.faults import describe_point
from oedflow.model.model import Model
from oedflow.model.response import curves
from oedflow.optimise.runs.design import farthest_points
from oedflow.progress import progress
from oedflow.seeds import generator
from oedflow.sequential.comparison import SPACE_FILLING, Comparison
from oedflow.sequential.linearisation import LinearisedFit
from oedflow.sequential.posterior import posterior
from oedflow.sequential.rules import RULES, first_best
from oedflow.sequential.setting import Observations, Setting, least_squares
from oedflow.sequential.settings import ModelError
from oedflow.sequential.study_settings import StudyJob

_NODES = 48
_LATTICE = 512
_BATCH = 400
_POSTERIOR_BATCH = 8


@dataclass(frozen=True)
class Paths:
    """Experiments under one rule. The second axis counts the added runs from 0, or all the runs."""

    losses: Floats
    """(experiments, added + 1)"""
    thetas: Floats
    points: Floats
    values: Floats


class Simulation:
    """Experiment number i has target i // replications."""

    def __init__(self, job: StudyJob) -> None:
        self.job, study, spec = job, job.study, job.model
        (output,) = spec.outputs.values()
        self.model = Model(spec.as_curve(Output(mean=output.mean)))
        self._truth = Model(spec.as_curve(Output(mean=study.target or output.mean)))
        noise = np.array([study.noise or spec.expand(output.noise or "")], dtype=float)
        region = Region([study.inputs[name] for name in spec.input_names])
        nodes, weights = region.quadrature(min(_NODES * 8 ** (len(spec.input_names) - 1), 1000))
        self.setting = Setting(self.model, region, nodes, weights[None], noise, study.noise_known, study)
        self.points = np.concatenate([study.start, region.grid(study.candidates)])
        self._coefficients = self._draw_polynomials()
        self._at_points, self._at_nodes = self.targets(self.points), self.targets(nodes)[:, None]
        shape = (study.replications, len(study.start) + study.added)
        draws = [generator(job.seed, job.name, "noise", i).standard_normal(shape) for i in range(study.targets)]
        self._noise = noise * np.concatenate(draws)
        self._lattice = self._lattice_of_starts()
        self._on_lattice = curves(self.model, self._lattice, self.points)[:, 0].T.copy()
        self._on_lattice[~(np.abs(self._on_lattice) < 1e100)] = 1e100

    def targets(self, points: Floats) -> Floats:
        """(targets, points)"""
        values = [curves(model, self.model.nominal[None], points)[0, 0] for model in (self._truth, self.model)]
        for point in points[~np.isfinite(sum(values))][:1]:
            raise UserError(
                f"studies.{self.job.name}.inputs: the target or the model is undefined at "
                f"{describe_point(self.model, point)}. Narrow the inputs."
            )
        return values[0] + self._coefficients @ self._basis(points).T

    def floors(self) -> Floats:
        """For each target, the loss of its best approximation."""
        targets, setting = self._at_nodes, self.setting
        on_lattice = np.nan_to_num(curves(self.model, self._lattice, setting.nodes)[:, 0], nan=1e100).clip(
            -1e100, 1e100
        )
        distances = (on_lattice**2) @ setting.weights[0] - 2 * (targets * setting.weights)[:, 0] @ on_lattice.T
        starts = [
            *self._lattice[np.argsort(distances, axis=1)[:, :4].T],
            np.tile(self.model.nominal, (len(targets), 1)),
        ]
        return np.array([setting.loss(setting.project(targets, start), targets) for start in starts]).min(axis=0)

    def run(self, rule: str) -> Paths:
        count, stated = len(self._noise), self.job.study.variance and self.job.study.length
        samples = rule in RULES and (RULES[rule].projects or (RULES[rule].allows_for_model_error and not stated))
        size = _POSTERIOR_BATCH if samples else _BATCH
        size = max(1, min(size, 4 * 10**6 // (len(self.points) * self._noise.shape[1])))
        batches = np.split(np.arange(count), np.arange(size, count, size))
        with np.errstate(all="ignore"):
            parts = [self._run_batch(rule, batch) for batch in progress(batches, rule)]
        return Paths(*map(np.concatenate, zip(*parts, strict=True)))

    def _run_batch(self, name: str, batch: np.ndarray) -> tuple[Floats, Floats, Floats, Floats]:
        study, first, rule = self.job.study, len(self.job.study.start), RULES.get(name)
        # A rule that learns its kernel is judged without the one stated for the paper's rules.
        setting = replace(self.setting, stated=ModelError()) if rule and rule.projects else self.setting
        rng, target = (generator(self.job.seed, self.job.name, name, int(batch[0])), batch // study.replications)
        chosen = np.tile(self._space_filling(), (len(batch), 1))
        values, fitted = np.empty(chosen.shape), np.tile(self.model.nominal, (len(batch), 1))
        on_lattice, estimates = np.zeros((len(batch), len(self._lattice))), []
        for runs in range(1, chosen.shape[1] + 1):
            latest = chosen[:, runs - 1]
            values[:, runs - 1] = self._at_points[target, latest] + self._noise[batch, runs - 1]
            misses = self._on_lattice[latest] - values[:, runs - 1, None]
            on_lattice += misses * misses
            if runs < first:
                continue
            observed = Observations(self.points[chosen[:, :runs]], np.zeros(runs, np.int64), values[:, :runs])
            fitted = self._refit(observed, fitted, on_lattice)
            if rule is None:
                estimates.append(fitted)
                continue
            belief = rule.belief(setting, fitted, partial(posterior, setting, observed, fitted, rng))
            estimates.append(belief.theta)
            if runs < chosen.shape[1]:
                scores = rule.scores(LinearisedFit(setting, observed, belief))
                chosen[:, runs] = first + first_best(scores(self.points[first:]))
        losses = [self.setting.loss(theta, self._at_nodes[target]) for theta in estimates]
        return np.stack(losses, axis=1), np.stack(estimates, axis=1), self.points[chosen], values

    def _refit(self, observed: Observations, fitted: Floats, on_lattice: Floats) -> Floats:
        """Start from the last estimate, unless a point of the lattice fits better already."""
        squares = ((curves(self.model, fitted, observed.points)[:, 0] - observed.values) ** 2).sum(axis=1)
        keep = squares <= on_lattice.min(axis=1)
        starts = np.where(keep[:, None], fitted, self._lattice[on_lattice.argmin(axis=1)])
        return least_squares(self.model, observed.points, observed.values[:, None], 1.0, starts, tolerance=1e-7)

    def _space_filling(self) -> np.ndarray:
        """Indices into `points`: the starting runs, then each time the candidate farthest from all runs."""
        study = self.job.study
        first = len(study.start)
        runs = farthest_points(self.setting.region, self.points[first:], self.points[:first], study.added)
        return (runs[:, None] == self.points).all(axis=2).argmax(axis=1)

    def _lattice_of_starts(self) -> Floats:
        (low, high), nominal = self.model.bounds.T, np.tile(self.model.nominal, (_LATTICE, 1))
        around = scattered(nominal, self.model.bounds, generator(self.job.seed, self.job.name, "starts"), 1)
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(high - low), low + even_spread(*nominal.shape) * (high - low), around)

    def _basis(self, points: Floats) -> Floats:
        """Products of Legendre polynomials up to the total degree, orthonormal on the ranges."""
        region, degree = self.setting.region, getattr(self.job.study.polynomial, "degree", 0)
        single = legvander(2 * (points - region.low) / region.width - 1, degree) * np.sqrt(
            2 * np.arange(degree + 1) + 1
        )
        powers: list[tuple[int, ...]] = [()]
        for _ in region.low:
            powers = [(*rest, k) for rest, k in product(powers, range(degree + 1)) if sum(rest) + k <= degree]
        return single[:, np.arange(len(region.low)), np.array(powers)].prod(axis=2)

    def _draw_polynomials(self) -> Floats:
        study, basis = self.job.study, self._basis(self.setting.nodes)
        draws = generator(self.job.seed, self.job.name, "targets").standard_normal((study.targets, basis.shape[1]))
        sizes = (draws @ basis.T) ** 2 @ self.setting.weights[0]
        return draws * np.sqrt(getattr(study.polynomial, "size", 0) / sizes)[:, None]


def run_study(job: StudyJob) -> Comparison:
    simulation, study = Simulation(job), job.study
    grid = simulation.points[len(study.start) :]
    losses, first = {}, {"grid": grid, "target": simulation.targets(grid)[0]}
    for rule in [*study.rules, SPACE_FILLING]:
        paths = simulation.run(rule)
        losses[rule] = paths.losses.reshape(study.targets, study.replications, -1)
        first[f"{rule}/runs"], first[f"{rule}/values"] = paths.points[0], paths.values[0]
        first[f"{rule}/curves"] = curves(simulation.model, paths.thetas[0], grid)[:, 0]
    return Comparison(simulation.floors(), losses, first)
