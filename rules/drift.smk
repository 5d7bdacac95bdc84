"""Beyond both papers: fits and next experiments under a disturbance that the model leaves out."""

from oedflow.io.config.drift_study import DriftJob


def drift_job(_):
    study = CONFIG.drift_study
    models = {key: CONFIG.models[getattr(study, key)] for key in ("model", "truth")}
    return DriftJob(seed=CONFIG.seed, study=study, **models).model_dump_json(exclude_unset=True)


rule drift_study:
    input:
        records,
    output:
        "results/papers/drift/study.json",
    log:
        "logs/drift_study.log",
    params:
        job=drift_job,
        code=code("drift_study"),
    resources:
        mem_mb=1000,
        runtime=10 + CONFIG.drift_study.designs * CONFIG.drift_study.samples // 500 + CONFIG.drift_study.records // 50,
    script:
        "../scripts/drift_study.py"


rule drift_figures:
    input:
        rules.drift_study.output,
    output:
        figure=list(figure("drift_beyond")),
        table=list(table("drift_beyond")),
    log:
        "logs/drift_figures.log",
    params:
        code=code("drift_figures"),
    resources:
        mem_mb=1000,
        runtime=5,
    script:
        "../scripts/drift_figures.py"


FIGURES += rules.drift_figures.output
STORED += rules.drift_study.output
