"""The design of each case, and the evidence for it."""

import re

from oedflow.pipeline.needs import needs
from oedflow.sources import checksum

DYNAMIC = [name for name in CONFIG.cases if CONFIG.job(name).model.states]
REGRESSION = [name for name in CONFIG.cases if name not in DYNAMIC]


wildcard_constraints:
    case=r"[^/]+",


def one_of(names):
    return "|".join(map(re.escape, names)) or "(?!)"


def job_of(wildcards):
    return CONFIG.job(wildcards.case).to_json()


def checksums_of(wildcards):
    """As inputs, the user's tables would be judged by their modification times."""
    return [checksum(table) for table in CONFIG.job(wildcards.case).files()]


def megabytes_of(wildcards):
    return needs(CONFIG.job(wildcards.case)).megabytes


def minutes_of(wildcards):
    return needs(CONFIG.job(wildcards.case)).minutes


rule design_runs:
    input:
        records,
    output:
        design="results/{case}/design.csv",
        summary="results/{case}/summary.json",
    log:
        "logs/design/{case}.log",
    wildcard_constraints:
        case=one_of(REGRESSION),
    params:
        job=job_of,
        tables=checksums_of,
        code=code("design_runs"),
    resources:
        mem_mb=megabytes_of,
        runtime=minutes_of,
    script:
        "../scripts/design_runs.py"


rule design:
    input:
        records,
    output:
        design="results/{case}/design.csv",
        baseline="results/{case}/baseline.csv",
        summary="results/{case}/search.json",
    log:
        "logs/design/{case}.log",
    wildcard_constraints:
        case=one_of(DYNAMIC),
    params:
        job=job_of,
        tables=checksums_of,
        code=code("design"),
    resources:
        mem_mb=megabytes_of,
        runtime=minutes_of,
    script:
        "../scripts/design.py"


rule evidence:
    input:
        design=rules.design.output.design,
        baseline=rules.design.output.baseline,
        summary=rules.design.output.summary,
    output:
        summary="results/{case}/summary.json",
        details="results/{case}/evidence.json",
    log:
        "logs/evidence/{case}.log",
    wildcard_constraints:
        case=one_of(DYNAMIC),
    params:
        job=job_of,
        code=code("evidence"),
    resources:
        mem_mb=megabytes_of,
        runtime=minutes_of,
    script:
        "../scripts/evidence.py"


RESULTS += expand(rules.design_runs.output, case=REGRESSION)
RESULTS += expand([*rules.design.output, *rules.evidence.output], case=DYNAMIC)
