"""The paper's study as one would first write it: scipy's least_squares, and a loop over the candidates."""

import numpy as np
from scipy.optimize import least_squares

NODES, WEIGHTS = np.polynomial.legendre.leggauss(48)
CANDIDATES = np.linspace(-1, 1, 201)
NOISE_VARIANCE = 0.05


def halves(theta, x):
    return 1 / (1 + np.exp(-theta[0] - theta[1] * x)), 1 / (1 + np.exp(-theta[0] + theta[1] * x))


def gradient(theta, x):
    left, right = (half * (1 - half) for half in halves(theta, x))
    return np.column_stack([left + right, x * (left - right)])


def kernel(a, b):
    return np.exp(-(((a[:, None] - b) / 0.6) ** 2))


def refit(theta, x, y):
    bounds = ([-4, 0.5], [4, 20])
    return least_squares(lambda t: sum(halves(t, x)) - y, theta, lambda t: gradient(t, x), bounds).x


def scores(rule, theta, x, y):
    """Whatever does not depend on the candidate is computed once."""
    big_g, at_nodes, at_candidates = (gradient(theta, points) for points in (x, NODES, CANDIDATES))
    weighted = at_nodes * WEIGHTS[:, None]
    w, information = at_nodes.T @ weighted, big_g.T @ big_g
    if rule in ("robust", "conditional"):
        sigma, big_h = kernel(x, x) + NOISE_VARIANCE * np.eye(len(x)), kernel(x, NODES) @ weighted
        k, h = kernel(x, CANDIDATES), kernel(CANDIDATES, NODES) @ weighted
        vv, vb, vz, bz = big_g.T @ sigma @ big_g, big_g.T @ big_h, k.T @ big_g, h
        zz = np.full(len(CANDIDATES), 1 + NOISE_VARIANCE)
    if rule == "conditional":
        whitening = np.linalg.inv(np.linalg.cholesky(sigma))
        t = np.linalg.qr(whitening @ big_g, mode="complete").Q[:, 2:].T @ whitening
        c = t @ (y - sum(halves(theta, x)))
        j, tv, tb, tz = np.outer(c, c) - np.eye(len(c)), t @ sigma @ big_g, t @ big_h, t @ k
        vv, vb, vz, bz = vv + tv.T @ j @ tv, vb + tv.T @ j @ tb, vz + tz.T @ j @ tv, bz + tz.T @ j @ tb
        zz = zz + (tz * (j @ tz)).sum(axis=0)
    values = np.full(len(CANDIDATES), np.inf)
    for i, g in enumerate(at_candidates):
        try:
            a = np.linalg.inv(information + np.outer(g, g))
        except np.linalg.LinAlgError:
            continue
        if rule == "D":
            values[i] = np.linalg.det(a)
        elif rule == "L":
            values[i] = NOISE_VARIANCE * np.trace(w @ a)
        else:
            b = a @ w @ a
            values[i] = np.trace(b @ vv - 2 * a @ vb) + g @ (b @ (2 * vz[i] + g * zz[i]) - 2 * a @ bz[i])
    return values


def final_losses(rule, target, noise):
    """`target` maps points to values, and `noise` has a row for each replication."""
    at_candidates, at_nodes, losses = target(CANDIDATES), target(NODES), []
    for errors in noise:
        chosen, theta = [0, 100, 200], np.array([1.0, 6.0])
        for runs in range(3, len(errors) + 1):
            x, y = CANDIDATES[chosen], at_candidates[chosen] + errors[:runs]
            theta = refit(theta, x, y)
            if runs < len(errors):
                chosen.append(np.argmin(scores(rule, theta, x, y)))
        losses.append((sum(halves(theta, NODES)) - at_nodes) ** 2 @ WEIGHTS)
    return np.array(losses)
