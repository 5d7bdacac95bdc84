"""The things that can be asked of a problem. Each loads only the machinery that its kind of model needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from oedflow.errors import UserError
from oedflow.estimators.settings import FfbsiEstimator
from oedflow.experiment.experiment import Experiment, joined_runs, repeats
from oedflow.problem import Problem
from oedflow.progress import stage
from oedflow.results import Appraisal, Design, FitSummary
lazy from oedflow.discrimination.design import design_to_discriminate, score_discrimination
lazy from oedflow.discrimination.selection import with_selections
lazy from oedflow.inference.evidence import gather_evidence
lazy from oedflow.inference.fit import fit as fit_alike
lazy from oedflow.inference.population import fit_population
lazy from oedflow.inference.rivals import compare
lazy from oedflow.inference.validation import validate as predict_tests
lazy from oedflow.optimise.precision import smallest_design
lazy from oedflow.optimise.protocol.design import design_protocols, score_protocols
lazy from oedflow.optimise.runs.design import design_runs, score_runs
lazy from oedflow.optimise.sequence.design import design_sequence, score_sequence, with_assumed_noise
lazy from oedflow.optimise.several import score_several
lazy from oedflow.papers.valenzuela.design import design_by_estimator6
lazy from oedflow.report.dynamic_plots import records_figure
lazy from oedflow.report.individuals_plot import individuals_figure
lazy from oedflow.report.regression_plots import fit_figure, next_figure
lazy from oedflow.report.validation_plot import validation_figure
lazy from oedflow.sequential.advice import advise
lazy from oedflow.sequential.continuation import initial_start, next_problem
lazy from oedflow.sequential.sections import fit_view, next_view

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from oedflow.inference.fitted import Fit
    from oedflow.inference.validation import Prediction


class Answer(NamedTuple):
    summary: Appraisal | FitSummary
    design: Sequence[Experiment] = ()
    """The experiments to make."""
    figure: Callable[[], Figure] | None = None
    """Draws the plot. Plotting libraries load only then."""
    fit: Fit | None = None
    predictions: Sequence[Prediction] = ()


@stage("designing")
def design(problem: Problem) -> Design:
    if problem.precision:
        return smallest_design(problem, lambda sized: design(replace(sized, precision={})))
    if problem.rivals:
        return design_to_discriminate(problem)
    if not problem.model.states:
        return design_runs(problem)
    if problem.protocols:
        return design_protocols(problem)
    if isinstance(problem.estimator, FfbsiEstimator):
        return design_by_estimator6(problem, problem.estimator)
    return design_sequence(problem)


@stage("gathering the evidence")
def with_evidence(problem: Problem, found: Design, fits: bool = True) -> Design:
    """With the response that the report draws and, if `fits` are asked for, a check by simulated fits."""
    if not (fits or problem.model.states):
        return found
    found = gather_evidence(problem, found, fits)
    return with_selections(problem, found, fits) if problem.rivals else found


@stage("scoring")
def score(problem: Problem, experiments: Sequence[Experiment]) -> Appraisal:
    model = problem.model
    if problem.rivals:
        return score_discrimination(problem, experiments)
    if problem.protocols:
        return score_protocols(problem, experiments)
    if model.variations or (len(experiments) > 1 and (model.states or model.is_per_experiment.any())):
        problem, warnings = with_assumed_noise(problem, experiments[0])
        summary = score_several(problem, experiments)
        return replace(summary, warnings=warnings + summary.warnings)
    if model.states:
        return score_sequence(problem, experiments[0])
    return score_runs(problem, joined_runs(model.spec, experiments))


@stage("fitting")
def fit(problem: Problem, data: Sequence[Experiment], source: str) -> Answer:
    problem = problem.after(data)
    if not problem.records:
        raise UserError(f"{source}: 0 measurements of {', '.join(problem.model.outputs)} were found. Fill them in.")
    return _of_fit(fit_records(problem))


def fit_records(problem: Problem) -> Fit:
    return fit_population(problem) if problem.model.variations else fit_alike(problem)


@stage("fitting the rivals")
def with_rivals(answer: Answer, name: str, rivals: Mapping[str, Problem]) -> Answer:
    """The fit of the model of this `name`, compared with the others'. One that cannot be fitted costs no answer."""
    assert answer.fit and isinstance(answer.summary, FitSummary)
    fits, warnings = {name: answer.fit}, answer.summary.warnings
    for other, problem in rivals.items():
        try:
            fits[other] = fit_records(problem)
        except UserError as error:
            warnings.append(f"The rival '{other}' is left out of the comparison. {error}")
            continue
        if not fits[other].is_trusted:
            warnings.append(f"Few starts reached the best fit of the rival '{other}', which may have a better one.")
    answer.summary.rivals = compare(fits)
    return answer


@stage("validating")
def validate(problem: Problem, data: Sequence[Experiment], source: str, tests: Sequence[Experiment]) -> Answer:
    records = problem.after(data).records
    for each in tests:
        if repeats(each, records, ordered=bool(problem.model.states)):
            raise UserError(f"{each.name}: it is among the records to fit, so it would test nothing. Name another.")
    answer = fit(problem, data, source)
    assert answer.fit and isinstance(answer.summary, FitSummary)
    answer.summary.rmse, answer.summary.validation, predictions = predict_tests(answer.fit, tests)
    model = answer.fit.model

    def figure() -> Figure:
        return validation_figure(model, predictions)

    return answer._replace(figure=figure, predictions=predictions)


@stage("designing the next experiment")
def propose(problem: Problem, data: Sequence[Experiment]) -> Answer:
    problem = problem.after(data)
    if problem.model.states or problem.model.variations or problem.model.is_per_experiment.any() or problem.rivals:
        return _propose_experiment(problem, sum(bool(each.measured.any()) for each in data))
    advice = advise(problem)

    def figure() -> Figure:
        return next_figure(next_view(advice))

    return Answer(
        advice.summary,
        [Experiment.regular(problem.model.spec, advice.runs)],
        figure if advice.fit else None,
        advice.fit,
    )


def _propose_experiment(problem: Problem, given: int) -> Answer:
    """Optimal on average over the estimate's uncertainty, after all the records. So many were `given` as data."""
    if problem.model.states or not problem.rivals:
        problem.template()  # A case that cannot be designed is refused before the fit.
    if not problem.records:
        found = design(problem)
        found.summary.warnings.insert(0, "There are no measurements yet, so this is the design at the nominal values.")
        return Answer(found.summary, found.experiments)
    fitted = fit_records(problem)
    following, start = next_problem(problem, fitted, (given or len(problem.records)) - 1)
    found = design(following)
    answer = _of_fit(fitted)
    summary = answer.summary
    assert isinstance(summary, FitSummary)
    summary.warnings, summary.next_experiment = summary.warnings + found.summary.warnings, found.summary
    if problem.model.variations:
        return answer._replace(design=found.experiments)
    if problem.model.states:
        summary.next_start = start or initial_start(following, found.experiments[0])
    else:
        summary.next = [problem.model.spec.named_inputs(run) for run in found.experiments[0].inputs.tolist()]
        summary.rule = f"criterion {problem.goal.name}" + ", as a new experiment" * (not problem.rivals)
    return answer._replace(design=found.experiments)


@stage("finding the intervals")
def _of_fit(fitted: Fit) -> Answer:
    def figure() -> Figure:
        if fitted.individuals:
            return individuals_figure(fitted)
        if fitted.model.states:
            return records_figure(fitted)
        return fit_figure(fit_view(fitted))

    return Answer(fitted.summary(), figure=figure, fit=fitted)
