"""How likely the residuals are under each of a few settings of the model error.

In units of the noise, their covariance is scale · (I + ratio · K(length)). One eigendecomposition for each
length serves every ratio and every θ. An unknown scale is integrated out.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.model.response import respond
from oedflow.sequential.setting import Kernel, Observations, Setting, correlation

LENGTHS = np.array([0.15, 0.25, 0.4])
"""As shares of the region's diagonal."""
_RATIOS = 6
_LEAST_RATIO = 0.2


class Evidence:
    """Arrays over the settings have shape (batch, lengths, ratios, ...)."""

    def __init__(self, setting: Setting, observed: Observations, fitted: Floats) -> None:
        self.observed, model = observed, setting.model
        response, at_nodes = respond(model, fitted, observed.points), respond(model, fitted, setting.nodes)
        shares = setting.weights / setting.weights.sum(axis=1, keepdims=True)
        typical = np.einsum("bmq,mq->bm", np.nan_to_num(at_nodes.sd) ** 2, shares) * setting.noise**2
        variances = (response.sd * setting.noise[:, None]) ** 2
        self.sds = np.sqrt(observed.pick(np.maximum(variances, 1e-6 * typical[:, :, None])))
        self.amplitudes = (
            typical if setting.stated_variance is None else np.ones_like(typical) * setting.stated_variance
        )
        diagonal = setting.region.width * np.sqrt(len(model.inputs))
        self.lengths = LENGTHS[:, None] * diagonal if setting.stated_length is None else setting.stated_length[None]

        sizes = np.sqrt(self.amplitudes[:, observed.outputs]) / self.sds
        coupling = sizes[:, :, None] * sizes[:, None] * (observed.outputs[:, None] == observed.outputs)
        kernels = [coupling * correlation(observed.points, observed.points, length) for length in self.lengths]
        spectra, self._axes = np.linalg.eigh(np.stack(kernels, axis=1))
        misfit = (((observed.values - observed.pick(response.mean)) / self.sds) ** 2).mean(axis=1)
        self.ratios, self._scales = _grid(setting, misfit, _variation(observed, self.sds))
        self._scale_is_free = not setting.noise_is_known and setting.stated_variance is None
        self.precisions = 1 / (1 + self.ratios * np.maximum(spectra, 0)[:, :, None])
        self._constant = np.log(self.precisions).sum(axis=3, keepdims=True) / 2
        self._constant += np.log(self._scales) * (0.5 if self._scale_is_free else -self.sds.shape[1] / 2)

    def rotate(self, vectors: Floats) -> Floats:
        """From (batch, k, observations) in the user's units to (batch, lengths, axes, k)."""
        return self._axes.mT @ (vectors / self.sds[:, None]).mT[:, None]

    def log_likelihood(self, squares: Floats) -> Floats:
        """`squares` are the rotated residuals' squares, summed with the `precisions`."""
        if self._scale_is_free:  # Its prior is inverse gamma, and weighs as much as one observation.
            return self._constant - (self.sds.shape[1] + 1) / 2 * np.log(squares + self._scales)
        return self._constant - squares * (0.5 / self._scales)

    def scale(self, squares: Floats, fitted_parameters: int = 0) -> Floats:
        if self._scale_is_free:
            return (squares + self._scales) / (max(self.sds.shape[1] - fitted_parameters, 0) + 1)
        return np.broadcast_to(self._scales, squares.shape)

    def kernel(self, strengths: Floats) -> Kernel:
        """With these multiples (batch, lengths) of the amplitudes."""
        return Kernel(self.lengths, strengths[:, :, None] * self.amplitudes[:, None])

    def kriging_weights(self, rotated: Floats) -> Floats:
        """For rotated residuals under each setting, their weights on each length's unit kernel."""
        return np.matvec(self._axes, (rotated * self.precisions * self.ratios).sum(axis=2)) / self.sds[:, None]


def _grid(setting: Setting, misfit: Floats, variation: Floats) -> tuple[Floats, Floats]:
    """The ratios and the scales, each with shape (batch, 1, ratios, 1)."""
    steps = np.ones((len(misfit), 1, 1, 1)) * np.linspace(0, 1, _RATIOS)[:, None]
    if setting.stated_variance is not None:
        scales = np.ones_like(steps[:, :, :1]) if setting.noise_is_known else 3 * 1e-3**steps
        return 1 / scales, scales
    if not setting.noise_is_known:
        ratios = _LEAST_RATIO * (1e4 / _LEAST_RATIO) ** steps
        return ratios, 1 / (1 + ratios)
    # A model error far larger than the data's own variation is implausible, unless the residuals show it.
    largest = np.maximum(np.clip(4 * variation, 1, 100), np.minimum(10 * misfit, 1e12))[:, None, None, None]
    least = _LEAST_RATIO * np.minimum(largest / 100, 1)
    ratios = least * (largest / least) ** steps
    return ratios, np.ones_like(ratios)


def _variation(observed: Observations, sds: Floats) -> Floats:
    """The measurements' mean square about each output's mean, in units of the noise."""
    own = observed.outputs[:, None] == np.unique(observed.outputs)
    means = (observed.values @ own / own.sum(axis=0)) @ own.T
    return (((observed.values - means) / sds) ** 2).mean(axis=1)
