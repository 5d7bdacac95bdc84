"""Valenzuela et al.: Example 1, the baselines, Table I, Figures 1 to 3 and the claims. Its searches are cases."""

from oedflow.io.config.input_paper import BaselineJob

INPUT_PAPER = CONFIG.input_paper
INPUT_RESULTS = "results/papers/input_paper"
SCORED = sorted({name for name, _ in INPUT_PAPER.named_inputs()})


def baseline_job(name):
    baseline = INPUT_PAPER.baselines[name]
    case = CONFIG.cases[baseline.case]
    return BaselineJob(
        name=name,
        seed=CONFIG.seed,
        model=CONFIG.models[case.model],
        samples=case.samples,
        estimator=case.estimator,
        baseline=baseline,
    ).model_dump_json(exclude_unset=True)


def baseline_needs(name):
    return needs(CONFIG.job(INPUT_PAPER.baselines[name].case))


def design_of(name):
    return expand(rules.design.output.design, case=name)[0]


def scores_of(name):
    if name in CONFIG.cases:
        return expand(rules.design.output.summary, case=name)[0]
    return expand(rules.input_baseline.output, baseline=name)[0]


rule input_data:
    input:
        records,
    output:
        f"{INPUT_RESULTS}/data.csv",
    log:
        "logs/input_data.log",
    params:
        job=baseline_job(INPUT_PAPER.normality.baseline),
        code=code("input_data"),
    resources:
        mem_mb=1000,
        runtime=5,
    script:
        "../scripts/input_data.py"


rule input_normality:
    input:
        rules.input_data.output,
    output:
        f"{INPUT_RESULTS}/normality.json",
    log:
        "logs/input_normality.log",
    params:
        job=baseline_job(INPUT_PAPER.normality.baseline),
        realisations=INPUT_PAPER.normality.realisations,
        code=code("input_normality"),
    priority: 1  # The longest job starts first.
    resources:
        mem_mb=baseline_needs(INPUT_PAPER.normality.baseline).megabytes,
        runtime=baseline_needs(INPUT_PAPER.normality.baseline).minutes,
    script:
        "../scripts/input_normality.py"


rule input_baseline:
    input:
        records,
    output:
        INPUT_RESULTS + "/baselines/{baseline}.json",
    log:
        "logs/input_baseline/{baseline}.log",
    params:
        job=lambda wildcards: baseline_job(wildcards.baseline),
        code=code("input_baseline"),
    resources:
        mem_mb=lambda wildcards: baseline_needs(wildcards.baseline).megabytes,
        runtime=lambda wildcards: baseline_needs(wildcards.baseline).minutes,
    script:
        "../scripts/input_baseline.py"


rule input_findings:
    input:
        scores=[scores_of(name) for name in SCORED],
        normality=rules.input_normality.output[0],
        design=design_of(INPUT_PAPER.shown),
        search=scores_of(INPUT_PAPER.shown),
    output:
        table=table("input_table1"),
        claims=f"{INPUT_RESULTS}/claims.json",
    log:
        "logs/input_findings.log",
    params:
        # Snakemake would read braces in a plain string as wildcards.
        paper=lambda _: INPUT_PAPER.model_dump_json(exclude_unset=True),
        names=SCORED,
        code=code("input_findings"),
    resources:
        mem_mb=500,
        runtime=5,
    script:
        "../scripts/input_findings.py"


rule input_figure1:
    input:
        rules.input_normality.output,
    output:
        figure("input_figure1"),
    log:
        "logs/input_figure1.log",
    params:
        code=code("input_figure1"),
    resources:
        mem_mb=1000,
        runtime=5,
    script:
        "../scripts/input_figure1.py"


rule input_figure2:
    input:
        design_of(INPUT_PAPER.shown),
    output:
        figure("input_figure2"),
    log:
        "logs/input_figure2.log",
    params:
        levels=[entry.levels for entry in CONFIG.cases[INPUT_PAPER.shown].inputs.values()][0],
        code=code("input_figure2"),
    resources:
        mem_mb=1000,
        runtime=5,
    script:
        "../scripts/input_figure2.py"


rule input_figure3:
    input:
        scores_of(INPUT_PAPER.shown),
    output:
        figure("input_figure3"),
    log:
        "logs/input_figure3.log",
    params:
        code=code("input_figure3"),
    resources:
        mem_mb=1000,
        runtime=5,
    script:
        "../scripts/input_figure3.py"


RESULTS += expand(rules.input_baseline.output, baseline=INPUT_PAPER.baselines)
FIGURES += [*rules.input_figure1.output, *rules.input_figure2.output, *rules.input_figure3.output]
FIGURES += rules.input_findings.output.table
STORED += rules.input_findings.input
STORED += [design_of(name) for name in SCORED if name in CONFIG.cases]
CLAIMS += [rules.input_findings.output.claims]


if INPUT_PAPER.beyond:
    PAIRED = [name for pair in INPUT_PAPER.beyond.values() for name in (pair.paper, pair.ours)]

    rule input_beyond:
        input:
            summaries=expand(rules.design.output.summary, case=PAIRED),
            details=expand(rules.design.output.details, case=PAIRED),
        output:
            figure=list(figure("input_beyond")),
            table=list(table("input_beyond")),
        log:
            "logs/input_beyond.log",
        params:
            titles=lambda _: list(INPUT_PAPER.beyond),
            code=code("input_beyond"),
        resources:
            mem_mb=1000,
            runtime=5,
        script:
            "../scripts/input_beyond.py"

    FIGURES += rules.input_beyond.output
    STORED += rules.input_beyond.input
