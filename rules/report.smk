"""The page that shows everything."""

from oedflow.pipeline.keeping import originals
from oedflow.sources import LIBRARY

CAPTIONS = {
    "input_table1": "Table I: log determinants, as printed and as found here.",
    "input_figure1": "Figure 1: the distribution of estimator (6) on one data set.",
    "input_figure2": "Figure 2: the input that the paper's search finds.",
    "input_figure3": "Figure 3: the course of that search.",
    "input_beyond": "The paper's designs beside those of the default search.",
    "drift_beyond": "Fits and next experiments under a drift that the model leaves out.",
    "sequential_table1": "Table 1: the mean integrated squared error (IQE) of each rule.",
    "sequential_ensemble": "The same comparison over many targets.",
    "sequential_bayes": "The bayes rule against the paper's best.",
    "sequential_figure1": "Figure 1: IQE against the runs added.",
    "sequential_figure2": "Figure 2: the distribution of IQE.",
    "sequential_figure3": "Figure 3: two fits.",
}
PARTIAL_REPORT = Path("results/report-partial.html")


def case_part(name):
    files = [rules.design.output.design, rules.design.output.summary, rules.design.output.details]
    return {"name": name, "job": CONFIG.job(name).to_json(), "files": expand(files, case=name)}


def paper_part(claims):
    """The figures of results/papers/X_paper are figures/X_*."""
    name = Path(claims).parent.name
    own = [Path(path) for path in FIGURES if path.startswith(f"figures/{name.removesuffix('paper')}")]
    if claims == CLAIMS[-1]:  # What joins the two papers follows them.
        own += [Path(path) for path in FIGURES if path.startswith("figures/drift_")]
    captions = {str(path): CAPTIONS.get(path.stem, path.stem) for path in own if path.suffix in (".png", ".md")}
    return {"name": name, "captions": captions, "files": [str(claims), *captions]}


def study_part(name):
    captions = {
        f"results/studies/{name}/comparison.png": "The mean IQE against the runs added.",
        f"results/studies/{name}/comparison.md": "Each rule's distance from the best.",
    }
    return {"name": name, "captions": captions, "files": list(captions)}


PARTS = {
    "cases": [case_part(name) for name in CONFIG.designed],
    "papers": [paper_part(claims) for claims in CLAIMS],
    "studies": [study_part(name) for name in CONFIG.studies],
}


rule page:
    input:
        [path for parts in PARTS.values() for part in parts for path in part["files"]],
        sorted((LIBRARY / "report/templates").iterdir()),
    output:
        "results/report.html",
    log:
        "logs/report.log",
    params:
        contents=lambda _: PARTS | {"seed": CONFIG.seed},
        code=code("report"),
    resources:
        mem_mb=1000 + sum(case.rows for case in CONFIG.cases.values()) // 1000,
        runtime=10,
    script:
        "../scripts/report.py"


RESULTS += rules.page.output


def report_what_finished():
    """After a failure the rule above never runs, which must not cost the other cases their page."""
    from oedflow.report.page import write_report

    # Stale results were moved away before the run, so one that is there as its job wrote it is current.
    pending = {str(path) for path in rules.page.input if not originals.is_untouched(Path(path))}
    done = {key: [part for part in parts if pending.isdisjoint(part["files"])] for key, parts in PARTS.items()}
    unfinished = [part["name"] for key, parts in PARTS.items() for part in parts if part not in done[key]]
    if not Path(rules.page.output[0]).exists() and unfinished and any(done.values()):
        try:
            write_report(PARTIAL_REPORT, done | {"seed": CONFIG.seed}, unfinished)
            originals.save(PARTIAL_REPORT)
            print(f"What finished is in {PARTIAL_REPORT}", file=sys.stderr)
        except OSError as error:
            print(f"{PARTIAL_REPORT} could not be written: {error.strerror}", file=sys.stderr)
