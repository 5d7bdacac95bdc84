"""Studies of the next-run rules, and from them the tables, figures and claims of El Abiad et al."""

from oedflow.sequential.study_settings import StudyJob


def study_job(wildcards):
    study = CONFIG.studies[wildcards.study]
    return StudyJob(
        name=wildcards.study, seed=CONFIG.seed, model=CONFIG.models[study.model], study=study
    ).to_json()


def simulated_runs(wildcards):
    study = CONFIG.studies[wildcards.study]
    return study.targets * study.replications * study.added * len(study.rules)


rule study:
    input:
        records,
    output:
        losses="results/studies/{study}/losses.npz",
        summary="results/studies/{study}/summary.json",
    log:
        "logs/study/{study}.log",
    params:
        job=study_job,
        code=code("study"),
    resources:
        mem_mb=lambda wildcards: 1000 + simulated_runs(wildcards) // 5000,
        runtime=lambda wildcards: 10 + simulated_runs(wildcards) // 10_000,
    script:
        "../scripts/study.py"


rule study_reports:
    input:
        expand(rules.study.output.summary, study=CONFIG.studies),
    output:
        figures=expand("results/studies/{study}/comparison.png", study=CONFIG.studies),
        tables=expand("results/studies/{study}/comparison.md", study=CONFIG.studies),
    log:
        "logs/study_reports.log",
    params:
        code=code("study_reports"),
    resources:
        mem_mb=1000,
        runtime=10,
    script:
        "../scripts/study_reports.py"


RESULTS += rules.study_reports.output


if CONFIG.sequential_paper:
    SEQUENTIAL_PAPER = CONFIG.sequential_paper
    SEQUENTIAL_RESULTS = "results/papers/sequential_paper"

    rule sequential_numbers:
        input:
            expand(rules.study.output.losses, study=SEQUENTIAL_PAPER.study_names()),
        output:
            f"{SEQUENTIAL_RESULTS}/numbers.json",
        log:
            "logs/sequential_numbers.log",
        params:
            paper=lambda _: SEQUENTIAL_PAPER.model_dump_json(),
            titles=lambda _: {name: study.title or name for name, study in CONFIG.studies.items()},
            code=code("sequential_numbers"),
        resources:
            mem_mb=1000,
            runtime=5,
        script:
            "../scripts/sequential_numbers.py"

    rule sequential_figures:
        input:
            rules.sequential_numbers.output,
        output:
            convergence=list(figure("sequential_figure1")),
            histograms=list(figure("sequential_figure2")),
            fit=list(figure("sequential_figure3")),
            table=list(table("sequential_table1")),
            ensemble=list(table("sequential_ensemble")),
            extension=list(table("sequential_bayes")) if SEQUENTIAL_PAPER.extensions else [],
        log:
            "logs/sequential_figures.log",
        params:
            code=code("sequential_figures"),
        resources:
            mem_mb=1000,
            runtime=5,
        script:
            "../scripts/sequential_figures.py"

    rule sequential_claims:
        input:
            rules.sequential_numbers.output,
        output:
            f"{SEQUENTIAL_RESULTS}/claims.json",
        log:
            "logs/sequential_claims.log",
        params:
            code=code("sequential_claims"),
        resources:
            mem_mb=500,
            runtime=5,
        script:
            "../scripts/sequential_claims.py"

    FIGURES += rules.sequential_figures.output
    STORED += rules.sequential_numbers.output
    CLAIMS += rules.sequential_claims.output
