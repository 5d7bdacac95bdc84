"""The posterior of the target η(θ) + r, averaged over θ and over the settings of the model error r.

θ is integrated by importance sampling from three sources: the prior, which matters while the data are few; a
heavy-tailed Laplace approximation, which takes over when they are many; and a second one, fitted to the
weights of the first two. Each sample is weighed against their mixture.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.region import even_spread
from oedflow.model.model import Model
from oedflow.model.response import curves, respond
from oedflow.sequential.evidence import Evidence
from oedflow.sequential.linearisation import Assumptions
from oedflow.sequential.prior import Prior
from oedflow.sequential.setting import Kernel, Observations, Setting

SAMPLES = 128
"""From the prior and from the first approximation. The second gives twice as many."""
_FREEDOM = 4


@dataclass(frozen=True)
class Posterior:
    model: Model
    observed: Observations
    priors: list[Prior]
    belief: Assumptions
    """Its θ gives the curve closest to the posterior mean, and its kernel averages the settings."""
    thetas: Floats
    weights: Floats
    unit_kernel: Kernel
    kriging_weights: Floats

    def mean(self, points: Floats) -> Floats:
        """The target's posterior mean (batch, outputs, points)."""
        return _average(self.weights, _curves(self.model, self.thetas, points)) + self.mean_error(points)

    def mean_error(self, points: Floats) -> Floats:
        lengths, variances = self.unit_kernel.lengths, self.unit_kernel.variances
        terms = [Kernel(lengths[[i]], variances[:, [i]]).across(self.observed, points) for i in range(len(lengths))]
        return np.einsum("bln,lbnmc->bmc", self.kriging_weights, np.array(terms))


@dataclass(frozen=True)
class _Student:
    """A batch of multivariate t laws. That of scipy.stats takes no batch, and is slow to import."""

    centre: Floats
    covariance: Floats

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """In mirrored pairs, the same for the whole batch."""
        half = rng.standard_normal((count // 2, self.centre.shape[1]))
        half /= np.sqrt(rng.chisquare(_FREEDOM, (count // 2, 1)) / _FREEDOM)
        return self.centre[:, None] + np.concatenate([half, -half]) @ self._root().mT

    def log_density(self, thetas: Floats) -> Floats:
        p, root = self.centre.shape[1], self._root()
        standard = np.linalg.inv(root) @ (thetas - self.centre[:, None]).mT
        constant = math.lgamma((_FREEDOM + p) / 2) - math.lgamma(_FREEDOM / 2) - p / 2 * math.log(_FREEDOM * math.pi)
        decay = (_FREEDOM + p) / 2 * np.log1p((standard**2).sum(axis=1) / _FREEDOM)
        return constant - np.log(np.einsum("bii->bi", root)).sum(axis=1, keepdims=True) - decay

    def _root(self) -> Floats:
        return np.asarray(np.linalg.cholesky(self.covariance * (1 + 1e-11 * np.eye(self.centre.shape[1]))))


def posterior(setting: Setting, observed: Observations, fitted: Floats, rng: np.random.Generator) -> Posterior:
    """`fitted` is the least-squares estimate (batch, p). Parameters of the noise alone stay there."""
    with np.errstate(all="ignore"):
        return _Sampler(setting, observed, fitted).run(rng)


class _Sampler:
    def __init__(self, setting: Setting, observed: Observations, fitted: Floats) -> None:
        self.setting, self.observed, self.fitted = setting, observed, fitted
        self.evidence = Evidence(setting, observed, fitted)
        model, free = setting.model, setting.free
        # The prior's tails hold wild values, whose curves get no weight if they fail.
        self.model = model.plain_if_same(
            lambda own: (curves(own, fitted, at) for at in (setting.nodes, observed.points))
        )
        nominal = respond(model, model.nominal[None], setting.nodes)
        self._shares = setting.weights / setting.weights.sum()
        levels = setting.weights.sum(axis=1)[observed.outputs] / setting.weights.sum()
        self._size = ((observed.values**2 + self.evidence.sds**2) * levels).mean(axis=1) * len(model.outputs)
        self._size += np.nansum(nominal.mean**2 * self._shares)
        # A nominal value of 0 has no size, so it gets the change that would move the curve by its own size.
        reach = np.sqrt(self._size.mean() / np.nansum(nominal.gradient[0] ** 2 * self._shares, axis=(1, 2)))
        reach = np.where(np.isfinite(reach), reach, np.abs(fitted).mean(axis=0) + 1e-100)
        self.priors = [Prior.of(model.spec.parameters[model.parameters[i]], reach[i]) for i in free]
        lower, self._median, upper = self._from_prior(np.array([[0.25], [0.5], [0.75]]) * np.ones(len(free)))
        self._prior_sds = np.maximum((upper - lower) / 1.35, np.abs(fitted[:, free] - self._median) / 2)

    def run(self, rng: np.random.Generator) -> Posterior:
        setting, evidence, batch = self.setting, self.evidence, len(self.fitted)
        first = self._laplace()
        from_prior = np.tile(self._from_prior(even_spread(SAMPLES, len(self.priors))), (batch, 1, 1))
        samples = np.concatenate([from_prior, first.draw(SAMPLES, rng)], axis=1)
        samples[:, 0] = self.fitted[:, setting.free]  # Whatever the others do, this one fits.
        early = self._evaluate(samples)
        second = _refitted(first, samples, self._weigh(samples, early[0], [(first, 1)]).sum(axis=(1, 2)))
        more = second.draw(2 * SAMPLES, rng)
        samples = np.concatenate([samples, more], axis=1)
        log_likelihoods, squares, rotated, at_nodes = (
            np.concatenate(pair, axis=axis)
            for *pair, axis in zip(early, self._evaluate(more), (3, 3, 3, 1), strict=True)
        )
        joint = self._weigh(samples, log_likelihoods, [(first, 1), (second, 2)])
        scales, weights, thetas = (joint * evidence.scale(squares), joint.sum(axis=(1, 2)), self._complete(samples))
        kernel = evidence.kernel((scales.sum(axis=3, keepdims=True) * evidence.ratios).sum(axis=(2, 3)))
        belief = Assumptions(self.fitted, scales.sum(axis=(1, 2, 3)), kernel, self._prior_sds)
        unit_kernel = evidence.kernel(np.ones((batch, len(evidence.lengths))))
        kriging_weights = evidence.kriging_weights(joint @ rotated.mT)
        result = Posterior(
            self.model, self.observed, self.priors, belief, thetas, weights, unit_kernel, kriging_weights
        )
        target = _average(weights, at_nodes) + result.mean_error(setting.nodes)
        distances = ((at_nodes - target[:, None]) ** 2).reshape(batch, len(weights[0]), -1) @ self._shares.ravel()
        closest = thetas[np.arange(batch), np.where(weights > 0, distances, np.inf).argmin(axis=1)]
        return replace(result, belief=replace(belief, theta=setting.project(target, closest)))

    def _from_prior(self, shares: Floats) -> Floats:
        return np.column_stack([prior.quantile(u) for prior, u in zip(self.priors, shares.T, strict=True)])

    def _complete(self, samples: Floats) -> Floats:
        thetas = np.repeat(self.fitted[:, None], samples.shape[1], axis=1)
        thetas[:, :, self.setting.free] = samples
        return thetas

    def _evaluate(self, samples: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Each sample's log likelihood and squares under each setting, its residuals and its curves."""
        thetas, observed = self._complete(samples), self.observed
        residuals = observed.values[:, None] - observed.pick(_curves(self.model, thetas, observed.points))
        at_nodes = _curves(self.model, thetas, self.setting.nodes)
        sizes = (at_nodes**2).reshape(*samples.shape[:2], -1) @ self._shares.ravel() / self._size[:, None]
        failed = ~(sizes + ((residuals / self.evidence.sds[:, None]) ** 2).sum(axis=2) < 1e200)
        residuals[failed], at_nodes[failed] = 0, 0
        # A pole between the runs would wreck the average. Curves far larger than the data are disbelieved.
        plausibility = np.where(failed, -np.inf, -2 * np.log1p(sizes / 9))
        rotated = self.evidence.rotate(residuals)
        squares = self.evidence.precisions @ rotated**2
        return self.evidence.log_likelihood(squares) + plausibility[:, None, None], squares, rotated, at_nodes

    def _weigh(self, samples: Floats, log_likelihoods: Floats, sources: list[tuple[_Student, int]]) -> Floats:
        log_prior = sum(prior.log_density(samples[:, :, i]) for i, prior in enumerate(self.priors))
        others = [source.log_density(samples) + math.log(share) for source, share in sources]
        ratio = log_prior - reduce(np.logaddexp, others, log_prior)
        return _normalised(log_likelihoods + np.where(np.isnan(ratio), -np.inf, ratio)[:, None, None])

    def _laplace(self) -> _Student:
        """The mean and covariance of θ under the linearised model, in units of the prior's sd at first."""
        evidence, observed, free, sds = self.evidence, self.observed, self.setting.free, self._prior_sds
        response = respond(self.setting.model, self.fitted, observed.points)
        g = evidence.rotate(observed.pick(response.gradient[:, free]) * sds[:, :, None])[:, :, None]
        z = evidence.rotate((observed.values - observed.pick(response.mean))[:, None])[:, :, None]
        weighted, towards = (g.mT * evidence.precisions[:, :, :, None], (self._median - self.fitted[:, free]) / sds)
        information, score, identity = weighted @ g, (weighted @ z)[..., 0], np.eye(len(free))
        squares = (evidence.precisions * z[..., 0] ** 2).sum(axis=3, keepdims=True)
        scale = evidence.scale(squares, len(free))
        covariance = np.linalg.inv(information * (1 + 1e-11 * identity) / scale[..., None] + identity)
        shift = np.matvec(covariance, score / scale + towards[:, None, None])
        squares = (evidence.precisions * (z[..., 0] - np.matvec(g, shift)) ** 2).sum(axis=3, keepdims=True)
        occam = np.linalg.slogdet(covariance)[1] - ((shift - towards[:, None, None]) ** 2).sum(axis=3)
        weights = _normalised(evidence.log_likelihood(squares)[..., 0] + occam / 2)
        centre, scatter = _moments(shift.reshape(len(sds), -1, len(free)), weights.reshape(len(sds), -1))
        scatter += np.einsum("blr,blrij->bij", weights, covariance + covariance.mT) / 2
        return _Student(self.fitted[:, free] + sds * centre, scatter * sds[:, :, None] * sds[:, None])


def _refitted(first: _Student, samples: Floats, weights: Floats) -> _Student:
    """Move towards the weighted samples as far as their effective number warrants."""
    centre, scatter = _moments(samples, weights)
    trust = 1 / (1 + (samples.shape[2] + 2) * (weights**2).sum(axis=1))[:, None, None]
    return _Student(centre, trust * scatter + (1 - trust) * first.covariance)


def _moments(samples: Floats, weights: Floats) -> tuple[Floats, Floats]:
    centre = np.vecmat(weights, samples)
    offsets = samples - centre[:, None]
    return centre, (offsets.mT * weights[:, None]) @ offsets


def _normalised(logs: Floats) -> Floats:
    axes = tuple(range(1, logs.ndim))
    # Weights below e⁻¹⁰⁰ are dropped, since subnormal numbers would slow every later product.
    relative = logs - logs.max(axis=axes, keepdims=True)
    weights = np.exp(np.maximum(relative, -100)) * (relative > -100)
    return weights / weights.sum(axis=axes, keepdims=True)


def _curves(model: Model, thetas: Floats, points: Floats) -> Floats:
    flat = curves(model, thetas.reshape(-1, thetas.shape[2]), points)
    return flat.reshape(*thetas.shape[:2], *flat.shape[1:])


def _average(weights: Floats, values: Floats) -> Floats:
    flat = values.reshape(*weights.shape, -1)
    return np.vecmat(weights, np.where(weights[:, :, None] > 0, flat, 0)).reshape(len(values), *values.shape[2:])
