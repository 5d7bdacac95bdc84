"""Design every case of a config, and replicate the papers that it describes."""


include: "rules/common.smk"
include: "rules/cases.smk"


if CONFIG.input_paper:

    include: "rules/input_paper.smk"


if CONFIG.studies:

    include: "rules/sequential.smk"


if CONFIG.drift_study:

    include: "rules/drift.smk"


if CLAIMS:

    include: "rules/verdict.smk"


include: "rules/report.smk"
include: "rules/keeping.smk"


rule all:
    default_target: True
    input:
        RESULTS,
        STORED,
        FIGURES,


onstart:
    jobs.forget_failures()
    clear_results()


onsuccess:
    KEEPER.finish()


onerror:
    KEEPER.finish()
    report_what_finished()
    jobs.report_failures()
