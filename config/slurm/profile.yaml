# Each job goes to SLURM with the memory and time that its rule declares. docs/cluster.md has the commands.
executor: slurm
jobs: 100
latency-wait: 60               # a shared disk may show a job's files late
slurm-status-command: squeue   # works without an accounting database
slurm-init-seconds-before-status-checks: 5
seconds-between-status-checks: 5
