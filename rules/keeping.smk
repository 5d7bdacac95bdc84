"""Keeping results/ current, and the user's edits to it safe. The Snakefile's handlers call these."""

from functools import cache

from oedflow.pipeline.keeping.keeper import Keeper
from oedflow.pipeline.keeping.recipes import recipes_of

KEEPER = Keeper(
    CONFIG_PATH,
    tables=[table for name in CONFIG.cases for table in CONFIG.job(name).files()],
    recipes=cache(lambda: recipes_of([*RESULTS, *STORED, *FIGURES], workflow.rules)),
)


def clear_results():
    with jobs.ending_on_mistakes():
        KEEPER.discard(PARTIAL_REPORT)
        # --touch declares the present files current, and replaces none.
        KEEPER.clear_for(workflow.dag.jobs, [] if workflow.touch else workflow.dag.needrun_jobs())


# --delete-all-output deletes results without calling a handler.
if any(option.startswith("--delete-all") for option in sys.argv) and not workflow.output_settings.dryrun:
    with jobs.ending_on_mistakes():
        KEEPER.keep_all_edits()
