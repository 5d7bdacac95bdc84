"""The joint normal law of a linear model's states and outputs: a reference that shares no code with the filters."""

import numpy as np


def joint_law(system, inputs):
    """`system` is (A, B, Q, C, D, R, mean, covariance). The variables are every state, then every output."""
    move, drive, move_noise, see, feed, see_noise, mean, covariance = map(np.atleast_1d, system)
    samples, n = len(inputs), len(mean)
    means, covariances = [mean], np.zeros((samples, n, samples, n))
    covariances[0, :, 0] = covariance
    for t in range(1, samples):
        means.append(move @ means[-1] + drive @ inputs[t - 1])
        covariances[t] = np.tensordot(move, covariances[t - 1], 1)
        covariances[:t, :, t] = covariances[t, :, :t].transpose(1, 2, 0)
        covariances[t, :, t] = move @ covariances[t - 1, :, t - 1] @ move.T + move_noise
    both = np.vstack([np.eye(samples * n), np.kron(np.eye(samples), see)])
    joint = both @ covariances.reshape(samples * n, -1) @ both.T
    joint[samples * n :, samples * n :] += np.kron(np.eye(samples), see_noise)
    return both @ np.ravel(means) + np.r_[np.zeros(samples * n), (inputs @ feed.T).ravel()], joint


def output_law(system, inputs, measured=None):
    mean, covariance = joint_law(system, inputs)
    rows = np.arange(len(inputs) * len(system[6]), len(mean))
    rows = rows if measured is None else rows[measured.ravel()]
    return mean[rows], covariance[np.ix_(rows, rows)]


def information(system_at, theta, inputs, measured=None):
    """Slepian and Bangs's formula, per sample."""
    precision = np.linalg.inv(output_law(system_at(theta), inputs, measured)[1])
    slopes = []
    for step in 1e-4 * np.diag(np.abs(theta)):
        high, low = (output_law(system_at(theta + sign * step), inputs, measured) for sign in (1, -1))
        width = 2 * step.sum()
        slopes.append(((high[0] - low[0]) / width, precision @ (high[1] - low[1]) / width))
    total = [[m @ precision @ n + np.trace(c @ d) / 2 for n, d in slopes] for m, c in slopes]
    return np.array(total) / len(inputs)


def states_given(system, inputs, outputs, seen):
    """The mean and sd of every state, given the first `seen` rows of `outputs`."""
    mean, covariance = joint_law(system, inputs)
    split = len(mean) - outputs.size
    states, known = np.arange(split), split + np.arange(outputs[:seen].size)
    gain = np.linalg.solve(covariance[np.ix_(known, known)], covariance[np.ix_(known, states)]).T
    variances = np.diag(covariance[np.ix_(states, states)] - gain @ covariance[np.ix_(known, states)])
    means = mean[states] + gain @ (outputs[:seen].ravel() - mean[known])
    return means.reshape(len(inputs), -1), np.sqrt(variances).reshape(len(inputs), -1)


def two_states(theta):
    """`models.TWO_STATES`."""
    a, b, q, r, start = theta
    move, drive, see = np.array([[a, b], [1, 0.2]]), np.array([[1.0], [0]]), np.array([[1, 0.5]])
    return (
        move,
        drive,
        np.diag([q**2, 0.04]),
        see,
        np.array([[0.1]]),
        np.array([[r**2]]),
        [start, 0],
        np.diag([0.25, 0]),
    )
