"""The gaps between a model's outputs and a rival's, and the rival's fit that makes them least.

Linearised about that fit, the sum of squared gaps that is left is the information on one more parameter, whose slopes
are the gaps, with the rival's own parameters estimated too. So T is a `c` criterion, and the usual searches serve it.

A *pair* is a row of numbers: values of the model's parameters, those of one rival padded with zeros, and its index.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.errors import UserError
from oedflow.estimators.forecast.additive import Forecast, Responder, of_roots
from oedflow.estimators.forecast.innovations import Innovations, Whitener
from oedflow.estimators.scoring import ascend
from oedflow.experiment.experiment import Experiment
from oedflow.goals.criteria import Criterion
from oedflow.inference.restarts import scattered
from oedflow.model.model import Model
from oedflow.model.response import Response, respond
from oedflow.problem import Problem

TOLERANCE = 1e-8
"""The integrator's. A gap may be a small difference of large outputs."""
_STARTS = 16
_FEW_STARTS = 4
_DAMPINGS = (0.0, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2, 1.0)


class Weighted(NamedTuple):
    experiment: Experiment
    weights: Floats | float
    """For each row, or for each pair and row."""

    def times(self, factor: Floats | float) -> Weighted:
        return Weighted(self.experiment, factor * self.weights)


def mean_log(squares: Floats) -> Floats:
    """The criterion, from sums of squared gaps along the last axis. A failure counts as no gap."""
    return np.asarray(np.log(np.nan_to_num(squares).clip(min=1e-300)).mean(axis=-1))


def as_seen_by(rival: Model, model: Model, experiment: Experiment) -> Experiment:
    """With the rival's own inputs and order of outputs."""
    inputs, outputs = [*map(model.inputs.index, rival.inputs)], [*map(model.outputs.index, rival.outputs)]
    return Experiment(
        experiment.times,
        experiment.inputs[:, inputs],
        experiment.measured[:, outputs],
        experiment.start,
        experiment.period,
    )


class Rivalry:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.model, self.rivals = problem, problem.model, list(problem.rivals.values())
        self._responders = {each: Responder(each, TOLERANCE) for each in (self.model, *self.rivals)}
        self._own, self.size = len(self.model.parameters), max(len(each.parameters) for each in self.rivals)
        self.criterion = Criterion("c", np.eye(self.size + 1)[:, -1:], 1)
        self.earlier = [Weighted(each, 1.0) for each in problem.previous]

    def pairs(self, thetas: Floats) -> Floats:
        """Each of these values with each rival at its nominal ones."""
        rivals = [
            np.r_[np.pad(each.nominal, (0, self.size - len(each.nominal))), k] for k, each in enumerate(self.rivals)
        ]
        return np.hstack([np.repeat(thetas, len(rivals), axis=0), np.tile(rivals, (len(thetas), 1))])

    def values_of(self, pair: Floats) -> Floats:
        """The rival's."""
        return pair[self._own :][: len(self.rivals[int(pair[-1])].parameters)]

    def roots(self, pairs: Floats, experiment: Experiment, batch: Floats | None = None) -> Floats:
        """Shape (pairs × candidates, size + 1, outputs, rows): the rival's slopes, and last the gaps.

        A parameter that presses against a bound cannot close a gap, and has no slope.
        """
        batch = experiment.inputs[..., None] if batch is None else batch
        found = np.zeros((len(pairs), batch.shape[2], self.size + 1, len(self.model.outputs), len(experiment)))
        for k, rival in enumerate(self.rivals):
            if len(members := np.flatnonzero(pairs[:, -1] == k)):
                thetas = pairs[members, self._own :][:, : len(rival.parameters)]
                own = self._response(self.model, pairs[members, : self._own], experiment, batch)
                slopes, gaps = self._gaps(own, self._response(rival, thetas, experiment, batch), batch)
                is_free = (thetas[..., None] != rival.bounds).all(axis=2)[:, None, :, None, None]
                slopes = slopes.reshape(len(members), -1, *slopes.shape[1:])
                found[members, :, : len(rival.parameters)] = np.where(is_free, slopes, 0.0)
                found[members, :, -1] = gaps.reshape(len(members), -1, *gaps.shape[1:])
        return found.reshape(-1, *found.shape[2:])

    def forecast(self, pairs: Floats, experiment: Experiment, batch: Floats) -> Forecast:
        roots = self.roots(pairs, experiment, batch)
        if whitener := self._whitener(pairs[:, : self._own], experiment, batch):
            return Innovations(whitener, roots, len(pairs))
        return of_roots(roots, len(pairs), len(self.model.outputs))

    def information(self, pairs: Floats, data: Sequence[Weighted]) -> Floats:
        total = np.zeros((len(pairs), self.size + 1, self.size + 1))
        for each in data:
            whitener = self._whitener(pairs[:, : self._own], each.experiment)
            flat = _weighted(self.roots(pairs, each.experiment), each, whitener).reshape(*total.shape[:2], -1)
            total += flat @ flat.mT
        return total

    def base(self, pairs: Floats, data: Sequence[Weighted]) -> tuple[Floats, bool]:
        """For the search: the earlier experiments' information, and whether that is all that it holds.

        A rival whose closest fit to the `data` lies at infinity would, if linearised, go on past it. It is damped.
        """
        earlier, total = self.information(pairs, self.earlier), self.information(pairs, [*data, *self.earlier])
        sizes = np.diagonal(total, axis1=1, axis2=2)[:, None] * np.diag(np.r_[np.ones(self.size), 0])
        earlier += np.diag(np.r_[np.ones(self.size), 0]) * (sizes == 0)
        trials = np.multiply.outer(_DAMPINGS, sizes)
        is_true = self.criterion.value(total + trials) > np.log(total[:, -1, -1].clip(min=1e-300)) - 1e-3
        least = np.where(is_true.any(axis=0), is_true.argmax(axis=0), len(_DAMPINGS) - 1)
        return earlier + trials[least, np.arange(len(pairs))], not least.any()

    def refitted(
        self, pairs: Floats, data: Sequence[Weighted], rng: np.random.Generator | None
    ) -> tuple[Floats, Floats]:
        """With each rival at its closest to the data and the earlier experiments, and the sums of squared gaps.

        It starts from the pairs' values, and with an `rng` from others too. A sum is NaN where a model fails.
        """
        pairs, squares = pairs.copy(), np.empty(len(pairs))
        for k, rival in enumerate(self.rivals):
            members, count = np.flatnonzero(pairs[:, -1] == k), len(rival.parameters)
            own = [
                each._replace(weights=np.broadcast_to(each.weights, (len(pairs), len(each.experiment)))[members])
                for each in (*data, *self.earlier)
            ]
            columns = slice(self._own, self._own + count)
            pairs[members, columns], squares[members] = self._closest(
                rival, pairs[members, : self._own], pairs[members, columns], own, rng
            )
        return pairs, squares

    def refuse_mimicry(self, pairs: Floats, squares: Floats, data: Sequence[Weighted], where: str) -> None:
        """The gaps are none if they are within the error of the outputs."""
        sizes = np.zeros(len(pairs))
        for each in (*data, *self.earlier):
            own = self._response(self.model, pairs[:, : self._own], each.experiment, each.experiment.inputs[..., None])
            with np.errstate(all="ignore"):
                sizes += np.nansum(_weighted((own.mean / own.sd)[:, None], each) ** 2, axis=(1, 2, 3))
        for k in np.flatnonzero(~(squares > (100 * TOLERANCE) ** 2 * sizes))[:1]:
            name, place = list(self.problem.rivals)[int(pairs[k, -1])], f"cases.{self.problem.name}.rivals"
            if np.isnan(squares[k]):
                raise UserError(f"{place}: '{name}' or the model fails {where}. Check their formulas and their bounds.")
            raise UserError(
                f"{place}: '{name}' can match the model exactly {where}. If it contains the model, make it the case's "
                "model and the simpler one its rival, or give it bounds that exclude the model. Otherwise allow "
                "more samples."
            )

    def _closest(
        self, rival: Model, thetas: Floats, starts: Floats, data: Sequence[Weighted], rng: np.random.Generator | None
    ) -> tuple[Floats, Floats]:
        batches = [each.experiment.inputs[..., None] for each in data]
        targets = [
            self._response(self.model, thetas, each.experiment, u) for each, u in zip(data, batches, strict=True)
        ]

        whiteners = [self._whitener(thetas, each.experiment) for each in data]

        def surface(trials: Floats, which: Integers) -> tuple[Floats, Floats, Floats]:
            which, parts = which % len(thetas), []
            for each, own, batch, whitener in zip(data, targets, batches, whiteners, strict=True):
                own = Response(own.mean[which], own.sd[which], own.gradient[:0], own.gradient[:0])
                slopes, gaps = self._gaps(own, self._response(rival, trials, each.experiment, batch), batch)
                both = np.concatenate([slopes, gaps[:, None]], axis=1)
                each = each._replace(weights=np.asarray(each.weights)[which])
                parts.append(_weighted(both, each, whitener and whitener.take(which)).reshape(*both.shape[:2], -1))
            flat = np.concatenate(parts, axis=2)
            total = flat @ flat.mT / scales[which, None, None]
            return -total[:, -1, -1] / 2, total[:, :-1, -1], total[:, :-1, :-1]

        best, members, scales = starts, np.arange(len(thetas)), np.ones(len(thetas))
        with np.errstate(all="ignore"):
            squares = -2 * surface(starts, members)[0]
        count = _STARTS if len(thetas) < 4 else _FEW_STARTS
        others = [] if rng is None else [rival.nominal + 0 * starts]
        others += [scattered(others[0], rival.bounds, rng, 1.5) for _ in range(count - 2)] if rng else []
        for trials, tolerance in [(others, 1e-7)] * bool(others) + [([], 1e-12)]:
            scales = np.where(squares > 1e-200, squares, 1.0)
            found = ascend(surface, np.concatenate([best, *trials]), rival.bounds, tolerance, 60)
            heights = found.log_likelihoods.reshape(-1, len(thetas))
            chosen = (heights > heights.max(axis=0) * (1 + 1e-6) - 1e-300).argmax(axis=0) * len(thetas) + members
            best, squares = found.thetas[chosen], -2 * scales * found.log_likelihoods[chosen]
        return best, np.where(np.isfinite(squares), squares, np.nan)

    def _whitener(self, thetas: Floats, experiment: Experiment, batch: Floats | None = None) -> Whitener | None:
        """If the model has noise on its states."""
        batch = experiment.inputs[..., None] if batch is None else batch
        return None if self.model.is_deterministic else Whitener.of(self.model, thetas, experiment, batch)

    def _response(self, model: Model, thetas: Floats, experiment: Experiment, batch: Floats) -> Response:
        """With the outputs in the order of the case's model."""
        batch = batch[:, [*map(self.model.inputs.index, model.inputs)]]
        order = [*map(model.outputs.index, self.model.outputs)]
        if model.states:
            found = self._responders[model](thetas, as_seen_by(model, self.model, experiment), batch)
        else:
            found = respond(model, thetas, batch[..., 0])
        sd = found.sd[:, order] * (1.0 if model.states or model is not self.model else model.noise_levels[:, None])
        return Response(found.mean[:, order], sd, found.gradient[:, :, order], found.sd_gradient[:0])

    @np.errstate(all="ignore")
    def _gaps(self, own: Response, rival: Response, batch: Floats) -> tuple[Floats, Floats]:
        """In units of the model's noise. Counts are compared on the scale on which their variance is 1."""
        laws, sd = self.model.laws, np.where(own.sd > 0, own.sd, np.nan)
        gaps = (own.mean - rival.mean) / sd
        if laws.is_count.any():
            means = np.array([own.mean, rival.mean])
            sd = np.where(laws.is_count[:, None], rival.sd.clip(min=1e-150), sd)
            steady = 2 * np.sqrt(means)
            if laws.is_binomial.any():
                trials = np.tile(laws.trials(batch.transpose(2, 0, 1)).mT, (len(gaps) // batch.shape[2], 1, 1))
                shares = (means[:, :, laws.is_binomial] / trials.clip(min=1e-300)).clip(max=1)
                steady[:, :, laws.is_binomial] = 2 * np.sqrt(trials) * np.arcsin(np.sqrt(shares))
            gaps = np.where(laws.is_count[:, None], steady[0] - steady[1], gaps)
        return rival.gradient / sd[:, None], gaps


def _weighted(roots: Floats, data: Weighted, whitener: Whitener | None = None) -> Floats:
    roots = whitener(roots, data.experiment.measured) if whitener else roots
    weights = np.sqrt(np.broadcast_to(data.weights, (len(roots), len(data.experiment))))[:, None, None]
    return np.where(data.experiment.measured.T, roots * weights, 0.0)
