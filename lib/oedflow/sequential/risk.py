"""The risks (17) and (18) of El Abiad, Le Brusquet and Davoust, in closed form for all candidates.

The target is η(θ*) + r, and an observation's error is z = r + noise. Least squares errs by δ = S z, while the
best fit to r itself is b = ∫ g r. With W = I the loss is ∫r² - |b|² + |δ - b|². A run at x moves δ by
gain · ρ, where ρ = z(x) - gᵀδ is its surprise, so

    risk(x) = risk now + 2 gainᵀ E[(δ - b) ρ] + |gain|² E[ρ²].

`robust` takes these moments under the prior. `conditional` takes them given what the residuals show of z.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.sequential.classical import Scores
from oedflow.sequential.linearisation import LinearisedFit, inner, trace, transform


def robust_rule(line: LinearisedFit) -> Scores:
    return _Risk(line, conditional=False)


def conditional_rule(line: LinearisedFit) -> Scores:
    return _Risk(line, conditional=True)


class _Risk:
    def __init__(self, line: LinearisedFit, conditional: bool) -> None:
        self.line, self.conditional = line, conditional
        observed, weights = line.observed, line.setting.weights
        self.smoother = line.covariance @ (line.gradients / line.variances[:, None])
        delta_with_z = self.smoother @ line.error_covariance
        b_with_z = observed.pick(line.smoothed_gradients(observed.points))
        self.delta_delta = delta_with_z @ self.smoother.mT + line.covariance @ line.ridge @ line.covariance
        self.b_delta = b_with_z @ self.smoother.mT
        self.now = np.linalg.trace(self.delta_delta - 2 * self.b_delta)
        self.now += line.kernel.variances.sum(axis=1) @ weights.sum(axis=1)
        if conditional:
            self.contrasts, self.shown = _contrasts(line)
            self.seen_delta, self.seen_b = self.contrasts @ delta_with_z.mT, self.contrasts @ b_with_z.mT
            seen_r = transform(self.contrasts, line.kernel.across(observed, line.setting.nodes))
            seen_delta = self.seen_delta[:, :, None]
            self.now += np.einsum("bmmq,mq->b", self._learnt(seen_r, seen_r), weights)
            self.now += self._learnt(seen_delta, seen_delta - 2 * self.seen_b[:, :, None]).sum(axis=(1, 2, 3))

    def __call__(self, points: Floats) -> Floats:
        line = self.line
        g, noise = line.candidates(points)
        z_with_z = line.kernel.across(line.observed, points)
        delta_z, delta_g = transform(self.smoother, z_with_z), transform(self.delta_delta, g)
        error_rho = delta_z - delta_g - line.smoothed_gradients(points) + transform(self.b_delta, g)
        rho_rho = line.error_variance + noise + inner(g, delta_g - delta_z) - inner(delta_z, g)
        if self.conditional:
            seen_rho = transform(self.contrasts, z_with_z)
            seen_rho -= transform(self.seen_delta, g)
            seen_error = (self.seen_delta - self.seen_b).mT
            error_rho += transform(seen_error @ self.shown @ self.shown.mT - seen_error, seen_rho)
            rho_rho += self._learnt(seen_rho, seen_rho)
        gain = line.update(g, noise)[2]
        return self.now[:, None] + 2 * trace(gain, error_rho) + trace(inner(gain, gain), rho_rho)

    def _learnt(self, left: Floats, right: Floats) -> Floats:
        """What the data add to E[a bᵀ], from a's and b's covariances with the contrasts: aᵀ(c cᵀ - I) b."""
        return inner(transform(self.shown.mT, left), transform(self.shown.mT, right)) - inner(left, right)


def _contrasts(line: LinearisedFit) -> tuple[Floats, Floats]:
    """T and c of the constraints (22): the combinations of the measurements that no θ affects, whitened."""
    measured = line.residuals.shape[1]
    whitening = np.linalg.inv(np.linalg.cholesky(line.error_covariance[:, :measured, :measured]))
    gradients = whitening @ line.gradients[:, :, :measured].mT
    contrasts = np.zeros((len(whitening), measured, line.gradients.shape[2]))
    fitted = np.linalg.qr(gradients).Q
    contrasts[:, :, :measured] = whitening - fitted @ (fitted.mT @ whitening)
    return contrasts, contrasts[:, :, :measured] @ line.residuals[:, :, None]
