# Snakemake reads these defaults whenever it runs this workflow. The command line overrides them.
keep-going: true        # one failing case does not stop the others
rerun-incomplete: true  # a job that was killed starts again
scheduler: greedy       # the default solver takes longer to plan than small jobs take to run
