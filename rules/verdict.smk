"""The verdict on the papers, and the references that the regression checks compare against."""


rule verdict:
    input:
        CLAIMS,
    output:
        "figures/verdict.md",
    log:
        "logs/verdict.log",
    params:
        code=code("verdict"),
    resources:
        mem_mb=500,
        runtime=5,
    script:
        "../scripts/verdict.py"


FIGURES += rules.verdict.output


rule figures:
    input:
        FIGURES,


rule references:
    input:
        stored=STORED,
        figures=FIGURES,
    log:
        "logs/references.log",
    params:
        folder=ROOT / "tests/reference",
    localrule: True
    script:
        "../scripts/references.py"
