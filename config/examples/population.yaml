# An insect culture that grows towards its capacity, with good and bad weeks. Each week a share of it is
# removed, and a trap gives a Poisson count. Time is discrete: one step is a week.
seed: 1

models:
  culture:
    parameters:
      growth: {value: 0.6, sd: 0.06, bounds: [0.05, 2]}
      capacity: {value: 500, sd: 50, bounds: [50, 5000]}
      luck: {value: 0.15, bounds: [0.01, 1]}    # a noise level can be estimated too
    constants:
      catch: 0.1                    # the share that the trap counts. Unknown, it would hide the capacity
    inputs: [removed]
    define:
      size: exp(log_size)           # in logarithms, noise is relative and the size stays positive
    states:
      log_size:
        next: log_size + log(1 - removed) + growth*(1 - size/capacity)
        noise: luck
        initial: log(200)           # the culture is started with 200 insects
    outputs:
      trapped: {counts: catch*size}

cases:
  population:
    model: culture
    samples: 104                    # two years
    inputs:
      removed: {levels: [0, 0.25, 0.5, 0.75]}
    limits:
      log_size: [log(20), inf]      # fewer than 20 might die out
