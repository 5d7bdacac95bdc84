"""The information of whole experiments by scipy and closed forms, sharing no code with the library."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.linalg import expm


def slopes_of(means, theta, step=1e-5):
    """Shape (measurements, p), by central differences."""
    theta = np.asarray(theta, dtype=float)
    moves = step * np.diag(theta)
    return np.array([(means(theta + h) - means(theta - h)).ravel() / (2 * h.sum()) for h in moves]).T


def information_of(means, theta, sds):
    slopes = slopes_of(means, theta) / np.reshape(sds, (-1, 1))
    return slopes.T @ slopes


def efficiency(information, other):
    return np.exp((np.linalg.slogdet(information)[1] - np.linalg.slogdet(other)[1]) / len(information))


def total_of(summary):
    return np.array(summary["information"]) * summary["samples"]


def sampled(design, output=None):
    """The times of a design's rows that measure this output, or anything."""
    if "measure" not in design:
        return design.time.to_numpy()
    return design.time[[output in cell.split() if output else bool(cell) for cell in design.measure]].to_numpy()


def series_reaction(times):
    def means(theta):
        return theta[0] / (theta[1] - theta[0]) * (np.exp(-theta[0] * times) - np.exp(-theta[1] * times))

    times = np.asarray(times)
    return information_of(means, [0.7, 0.2], 0.01)


def oral_concentrations(theta, times, doses):
    """`doses` maps times to amounts. `theta` may have more axes after its first."""
    clearance, volume, ka = np.asarray(theta)[..., None]
    ke, total = clearance / volume, 0.0
    for start, amount in doses.items():
        since = np.maximum(np.asarray(times) - start, 0)
        total = total + amount * ka / (volume * (ka - ke)) * (np.exp(-ke * since) - np.exp(-ka * since))
    return total


def oral(times, doses, theta=(0.15, 8, 1)):
    """The noise's growth with the concentration tells something too."""
    sds = 0.1 + 0.05 * oral_concentrations(theta, times, doses)
    return (1 + 2 * 0.05**2) * information_of(lambda own: oral_concentrations(own, times, doses), theta, sds)


def reactor(charge, temperatures):
    """In relative parameters."""

    def means(theta):
        states = [np.array([charge, 0.0, 0.0])]
        for temperature in temperatures:
            k1, k2 = theta[:2] * np.exp(-1000 * theta[2:] / (8.314 * temperature))
            states.append(expm(0.125 * np.array([[-k1, 0, 0], [k1, -k2, 0], [0, k2, 0]])) @ states[-1])
        return np.array(states)

    theta = np.array([84.79, 371.72, 7.78, 15.05])
    return information_of(means, theta, 0.01) * np.outer(theta, theta)


def fishing(design):
    def means(theta):
        state, found = [0.5, 0.7], []
        for (_, row), end in zip(design.iterrows(), [*design.time[1:], design.time.iloc[-1]], strict=True):
            found += [value for value, name in zip(state, ("prey", "predators"), strict=True) if name in row.measure]

            def rates(_, x, u=row.u):
                return [x[0] * (1 - theta[0] * x[1] - 0.4 * u), x[1] * (theta[1] * x[0] - 1 - 0.2 * u)]

            state = solve_ivp(rates, (row.time, end), state, "DOP853", rtol=1e-10, atol=1e-12).y[:, -1]
        return np.array(found)

    return information_of(means, [1, 1], np.sqrt(10))


def batch_states(theta, temperature, charge, times, order=2):
    """Shape (times, 2)."""
    r1, r2 = np.asarray(theta)[[0, 2]] * np.exp(np.asarray(theta)[[1, 3]] * (1 / 330 - 1 / temperature))

    def rates(_, x):
        return [-r1 * x[0] ** order, r1 * x[0] ** order - r2 * x[1]]

    run = solve_ivp(rates, (0, 10), [charge, 0], "DOP853", dense_output=True, rtol=1e-10, atol=1e-12)
    return run.sol(times).T


def batch_means(theta, design, order=2):
    """Of all that the design measures."""
    found = []
    for _, rows in design.groupby("experiment"):
        for k, output in enumerate("ab"):
            if len(times := sampled(rows, output)):
                found.append(batch_states(theta, rows["T"].iloc[0], rows.charge.iloc[0], times, order)[:, k])
    return np.concatenate(found)


BATCH_THETA = [0.5, 6000, 0.15, 9000]


def batch(design):
    return information_of(lambda theta: batch_means(theta, design), BATCH_THETA, 0.02)


def gaussian_information(law, theta):
    """Of a Gaussian whose `law` gives its mean and its covariance."""
    precision = np.linalg.inv(covariance := law(theta)[1])
    slopes = slopes_of(lambda own: law(own)[0], theta)
    widening = precision @ slopes_of(lambda own: law(own)[1], theta).T.reshape(-1, *covariance.shape)
    return slopes.T @ precision @ slopes + np.einsum("aij,bji->ab", widening, widening) / 2
