"""Real records, from the files as they are, against published estimates or scipy."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit, least_squares

from models import fitted, listed
from oedflow.errors import UserError
from regression_models import enzyme, public_file

DECAY = """{parameters: {C0: 8, k: 0.2, s: 0.2}, inputs: u, sample_time: 1,
    states: {A: {rate: u - k*A, initial: C0}}, outputs: {C: {mean: A, noise: s}}}"""
ORAL = """{parameters: {ka: 1.5, ke: 0.08, V: 0.5%s}, inputs: Dose, outputs: {conc: {mean: body/V%s}},
    states: {gut: {rate: -ka*gut, initial: Dose}, body: {rate: ka*gut - ke*body}}}"""


def oral(t, ka, ke, volume, dose=4.02):
    return dose * ka / (volume * (ka - ke)) * (np.exp(-ke * t) - np.exp(-ka * t))


def test_replicates_under_a_clock_headed_t():
    summary = fitted(DECAY, public_file("data.csv", "cases/replicates"))
    assert (summary["parameters"]["k"], summary["standard_errors"]["k"]) == pytest.approx(
        (0.301614, 0.004772), abs=5e-7
    )
    assert summary["experiments"][0]["clock"] == "column 't'"


def test_a_late_first_sample_needs_a_stated_start():
    data = public_file("data.csv", "cases/late-first-sample")
    assert fitted(DECAY, data, "{start: 0}")["parameters"]["C0"] == pytest.approx(10.2431, abs=5e-5)
    assert fitted(DECAY, data, "{start: first}")["parameters"]["C0"] == pytest.approx(5.5785, abs=5e-5)
    assert fitted(DECAY.replace("sample_time: 1,", ""), data)["parameters"]["C0"] == pytest.approx(10.2431, abs=5e-5)
    with pytest.raises(UserError, match="'start: 0', or 'start: first'"):
        fitted(DECAY, data)


def test_pinene_of_box_et_al():
    outputs = ", ".join(f"y{k}: {{mean: x{k}, noise: s}}" for k in range(1, 6))
    model = f"""{{parameters: {{k1: 1e-4, k2: 1e-4, k3: 1e-4, k4: 1e-4, k5: 1e-4, s: 1}}, outputs: {{{outputs}}},
        states: {{x1: {{rate: -(k1 + k2)*x1, initial: 100}}, x2: {{rate: k1*x1}}, x4: {{rate: k3*x3}},
            x3: {{rate: k2*x1 - (k3 + k4)*x3 + k5*x5}}, x5: {{rate: k4*x3 - k5*x5}}}}}}"""
    summary = fitted(model, public_file("pinene.csv"))
    assert listed(summary)[:5] == pytest.approx(
        1e-5 * np.array([5.92585, 2.96340, 2.04729, 27.4467, 3.99792]), rel=5e-6
    )
    assert summary["standard_errors"]["k1"] == pytest.approx(5.07e-7, abs=5e-10)


@pytest.mark.parametrize("noise", [("", ""), (", s: 1", ", noise: s")], ids=["left out", "a parameter"])
def test_theophylline_in_one_subject_as_a_dose(noise):
    rows = pd.read_csv(public_file("Theoph.csv")).query("Subject == 1")
    model = (ORAL % noise).replace("inputs: Dose", "inputs: {Dose: {dose: gut}}").replace(", initial: Dose", "")
    summary = fitted(model, rows.assign(Dose=rows.Dose.where(rows.Time == 0)))
    assert (summary["parameters"]["ka"], summary["standard_errors"]["ka"]) == pytest.approx((1.7774, 0.3072), abs=5e-5)


def test_theophylline_with_an_absorption_rate_for_each_subject():
    rows = pd.read_csv(path := public_file("Theoph.csv"))
    summary = fitted(
        (ORAL % ("", "")).replace("1.5", "{value: 1.5, per: experiment}"), path, "{columns: {experiment: Subject}}"
    )

    def curve(t, ke, volume, *rates):
        return oral(t, np.array(rates)[rows.Subject - 1], ke, volume, rows.Dose)

    expected, covariance = curve_fit(curve, rows.Time, rows.conc, [0.08, 0.5, *[1.5] * 12], ftol=1e-14, xtol=1e-14)
    assert list(summary["parameters"]) == ["ke", "V", *(f"ka[{subject}]" for subject in range(1, 13))]
    np.testing.assert_allclose(listed(summary), expected, rtol=1e-4)
    np.testing.assert_allclose(listed(summary["plain"], "standard_errors"), np.diag(covariance) ** 0.5, rtol=2e-4)
    assert summary["ignored_columns"] == {str(path): ["Wt"]}


def test_the_armadillo_box_has_the_likelihood_that_pysip_gives():
    positive = "{Ro: 1e-2, Ri: 1e-3, Cw: 1e7, Ci: 1e6, sw: 1e-3, sv: 1e-2, x0w: 25}"
    model = f"""{{parameters: {positive}, inputs: {{T_ext: {{between: linear}}, P_hea: {{between: linear}}}},
        states: {{Tw: {{rate: ((T_ext - Tw)/Ro + (Ti - Tw)/Ri)/Cw, noise: sw, initial: x0w, initial_sd: 0.1}},
            Ti: {{rate: ((Tw - Ti)/Ri + P_hea)/Ci, initial: 26.7, initial_sd: 0.1}}}},
        outputs: {{T_int: {{mean: Ti, noise: sv}}}}}}"""
    summary = fitted(model, pd.read_csv(public_file("armadillo.csv"))[:-1])
    assert summary["log_likelihood"] == pytest.approx(331.0576, abs=5e-5)
    assert summary["parameters"]["Ri"] == pytest.approx(0.00198, abs=5e-6)


def test_a_logger_whose_clock_drifts_with_a_dead_time():
    path = public_file("tclab_logger.txt")
    model = """{parameters: {gain: 0.6, tau: 150, lag: {value: 10, bounds: [0, 60]}, ambient: 21}, sample_time: 1,
        inputs: {Q: {delay: lag}}, states: {x: {rate: (gain*Q - x)/tau}}, outputs: {T: {mean: ambient + x}}}"""
    summary = fitted(model, path, "{columns: {Q: Heater 1 (%), T: Temperature 1 (degC)}}")
    t, heat, _, measured = np.loadtxt(path, delimiter=",", skiprows=1).T[:4]
    steps = np.diff(heat, prepend=heat[0])

    def residuals(theta):
        gain, tau, lag, ambient = theta
        later = -np.expm1(-np.maximum(t[:, None] - t - lag, 0) / tau) @ steps
        return ambient + gain * (later - heat[0] * np.expm1(-t / tau)) - measured

    best = least_squares(residuals, [0.6, 150, 10, 21], x_scale="jac", ftol=1e-14)
    errors = np.diag(np.linalg.inv(best.jac.T @ best.jac) * 2 * best.cost / (len(t) - 4)) ** 0.5
    np.testing.assert_array_less(np.abs(listed(summary) - best.x), 0.02 * errors)
    np.testing.assert_allclose(listed(summary["plain"], "standard_errors"), errors, rtol=2e-3)
    assert len(summary["ignored_columns"][str(path)]) == 4


def test_puromycin_with_its_state_as_a_factor_gives_the_two_separate_fits():
    path = public_file("Puromycin.csv")
    model = """{parameters: {V1: 200, K1: 0.1, V2: 200, K2: 0.1}, inputs: [conc, state],
        outputs: {rate: {mean: treated*V1*conc/(K1 + conc) + untreated*V2*conc/(K2 + conc)}}}"""
    both = fitted(model, path, "{inputs: {state: {levels: [treated, untreated]}}}")
    separate = [
        listed(fitted(enzyme(), rows, "{columns: {x: conc, y: rate}}"))
        for _, rows in pd.read_csv(path).groupby("state")
    ]
    assert listed(both) == pytest.approx(np.ravel(separate), rel=1e-6)
    assert listed(both) == pytest.approx([212.684, 0.064121, 160.280, 0.047708], rel=2e-5)
