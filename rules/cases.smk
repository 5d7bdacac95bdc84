"""The design of each case, and the evidence for it."""

from oedflow.pipeline.needs import needs
from oedflow.sources import checksum


wildcard_constraints:
    case=r"[^/]+",


def job_of(wildcards):
    return CONFIG.job(wildcards.case).to_json()


def checksums_of(wildcards):
    """As inputs, the user's tables would be judged by their modification times."""
    return [checksum(table) for table in CONFIG.job(wildcards.case).files()]


def megabytes_of(wildcards):
    return needs(CONFIG.job(wildcards.case)).megabytes


def minutes_of(wildcards):
    return needs(CONFIG.job(wildcards.case)).minutes


rule design:
    input:
        records,
    output:
        design="results/{case}/design.csv",
        baseline="results/{case}/baseline.csv",
        search="results/{case}/search.json",
        summary="results/{case}/summary.json",
        details="results/{case}/evidence.json",
    log:
        "logs/design/{case}.log",
    params:
        job=job_of,
        tables=checksums_of,
        code=code("design"),
    resources:
        mem_mb=megabytes_of,
        runtime=minutes_of,
    script:
        "../scripts/design.py"


RESULTS += expand(rules.design.output, case=CONFIG.designed)
