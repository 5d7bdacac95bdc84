"""The `bayes` rule: run where the measurement says most about the best approximation to the target.

The target t = η(θ) + r is a Gaussian process once η is linearised. Its best approximation has the
coefficients β = ∫ g t, and a run at x lowers their total variance by |Cov(β, t(x))|² / (Var t(x) + σ²).
A stated criterion is about θ itself, whose posterior covariance falls in the same way, with r as a nuisance.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.goals.criteria import Criterion
from oedflow.sequential.classical import Scores
from oedflow.sequential.linearisation import LinearisedFit, divide, inner, trace, transform


def bayes_rule(line: LinearisedFit, criterion: Criterion | None = None) -> Scores:
    """Minus the expected fall in the loss, or with a `criterion`, the log of the share of its variance that is left."""
    assert line.belief.prior_sds is not None
    whitening = np.linalg.inv(np.linalg.cholesky(line.error_covariance))
    seen_theta = whitening @ line.gradients.mT
    seen_beta = whitening @ line.observed.pick(line.smoothed_gradients(line.observed.points)).mT
    prior_root = line.basis / line.belief.prior_sds[:, None]
    # The QR factor of [data; prior] inverts their sum without squaring its condition number.
    root = np.linalg.inv(np.linalg.qr(np.concatenate([seen_theta, prior_root.mT], axis=1), mode="r")).mT
    beta_by_theta = root @ (line.identity - seen_theta.mT @ seen_beta)
    of_targets = None if criterion is None else root @ line.basis @ criterion.targets

    def scores(points: Floats) -> Floats:
        g, noise = line.candidates(points)
        seen = transform(whitening, line.kernel.across(line.observed, points))
        by_theta = transform(root, g - transform(seen_theta.mT, seen))
        variance = line.error_variance + noise - inner(seen, seen) + inner(by_theta, by_theta)
        if criterion and of_targets is not None:
            before, own = (of_targets.mT @ of_targets)[:, None], transform(of_targets.mT, by_theta)
            after = before - np.einsum("bimc,bjmc->bcij", divide(own, variance), own)
            return criterion.log_size(after) - criterion.log_size(before)
        with_beta = line.smoothed_gradients(points) - transform(seen_beta.mT, seen)
        with_beta += transform(beta_by_theta.mT, by_theta)
        return -trace(divide(with_beta, variance), with_beta)

    return scores
