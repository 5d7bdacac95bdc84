"""Checking a T design by doing it: simulate experiments on each model, fit them all, and see which ranks first."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.discrimination.gaps import as_seen_by
from oedflow.errors import ModelFailure
from oedflow.estimators.choice import true_likelihood
from oedflow.estimators.layout import Layout
from oedflow.estimators.planning import plan
from oedflow.estimators.settings import AutoEstimator
from oedflow.experiment.experiment import Experiment, distinct_plans
from oedflow.experiment.simulate import simulate
from oedflow.inference.evidence import simulated_maxima
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.rivals import akaike
from oedflow.model.model import Model
from oedflow.problem import Problem
from oedflow.results import Design, Named, Selections


def with_selections(problem: Problem, design: Design, fits: bool) -> Design:
    """With the rivals' curves beside the model's and, if there are to be `fits`, how often the right model wins."""
    summary, models = design.summary, {problem.model_name: problem.model}
    for name, closest in (summary.discrimination or {}).items():
        models[name] = problem.rivals[name].at(np.array(list(closest.parameters.values())))
    if problem.model.states:
        drawn = (each.filled(problem.model.spec) for each in distinct_plans(design.experiments)[0])
        pairs = zip([design.details, *design.details.others], drawn, strict=False)
        first, *others = (replace(each, rivals=_curves(problem.model, models, own)) for each, own in pairs)
        design = design._replace(details=replace(design.details, rivals=first.rivals, others=others))
    has_noise = problem.model.noise_is_estimated or not problem.model.spec.unknown_noises
    if not (fits and problem.simulations and has_noise):
        return design
    try:
        shares = [_wins(problem, models, own) if own else None for own in (design.experiments, design.baseline)]
    except ModelFailure as failure:
        warning = f"The choice between the models was not simulated. {failure}"
        return design._replace(summary=replace(summary, warnings=[*summary.warnings, warning]))
    selections = Selections(problem.simulations, shares[0] or {}, shares[1])
    return design._replace(summary=replace(summary, selections=selections))


def _curves(own: Model, models: dict[str, Model], experiment: Experiment) -> dict[str, dict[str, Floats]]:
    found = {}
    for name, rival in list(models.items())[1:]:
        means = simulate(rival, rival.nominal, as_seen_by(rival, own, experiment), may_fail=True).output_means[0]
        found[name] = dict(zip(rival.outputs, rival.laws.from_working_scale(means).T, strict=True))
    return found


def _wins(problem: Problem, models: dict[str, Model], experiments: Sequence[Experiment]) -> Named:
    """By AICc, or with too few measurements by AIC. A rival makes data at its closest fit, if it states its noise."""
    own, count, rng, found = problem.model, problem.simulations, problem.rng("selections"), {}
    experiments = [*experiments, *problem.previous]
    (distinct, kinds), size = distinct_plans(experiments), sum(int(each.measured.sum()) for each in experiments)
    planned = {name: [plan(model, as_seen_by(model, own, each)) for each in distinct] for name, model in models.items()}
    setups = {name: [each[kind] for kind in kinds] for name, each in planned.items()}
    likelihoods = {name: true_likelihood(each, AutoEstimator(), rng) for name, each in setups.items()}
    free = {name: len(each.parameters) + len(each.spec.unknown_noises) for name, each in models.items()}
    for truth, maker in models.items():
        if maker.spec.unknown_noises and not maker.noise_is_estimated:
            continue
        data, scores = np.concatenate([each.draw_data(rng, count) for each in setups[truth]], axis=1), {}
        for name, model in models.items():
            columns = data[..., [*map(maker.outputs.index, model.outputs)]]
            estimator, likelihood = likelihoods[name]
            surface = LogLikelihood(likelihood, Layout(model), columns, estimator.IS_MONTE_CARLO)
            starts = np.unique([model.nominal, problem.rivals.get(name, model).nominal], axis=0)
            heights = np.array([simulated_maxima(surface, each).log_likelihoods for each in starts]).max(axis=0)
            scores[name] = akaike(heights, free[name], size if size > max(free.values()) + 1 else math.inf)
        others = np.min([each for name, each in scores.items() if name != truth], axis=0)
        found[truth] = float(np.mean(scores[truth] < others))
    return found
