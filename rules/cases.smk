"""The design of each case."""

from oedflow.config.needs import needs


wildcard_constraints:
    case=r"[^/]+",


def job_of(wildcards):
    return CONFIG.job(wildcards.case).to_json()


def files_of(wildcards):
    return CONFIG.job(wildcards.case).files()


def needs_of(wildcards):
    return needs(CONFIG.job(wildcards.case))


rule design:
    input:
        files_of,
        RECORDS,
    output:
        design="results/{case}/design.csv",
        summary="results/{case}/summary.json",
    log:
        "logs/design/{case}.log",
    params:
        job=job_of,
        code=code("design"),
    resources:
        mem_mb=lambda wildcards: needs_of(wildcards).megabytes,
        runtime=lambda wildcards: needs_of(wildcards).minutes,
    script:
        "../scripts/design.py"


RESULTS += expand(rules.design.output, case=CONFIG.cases)
