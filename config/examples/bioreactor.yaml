# A continuous culture with Monod growth. Two inputs are chosen together: how fast the feed flows,
# and how rich it is. Units: g, L and h.
seed: 1

models:
  culture:
    parameters:
      mu_max: {value: 0.31, sd: 0.03, bounds: [0.03, 3]}        # the fastest growth
      K_s: {value: 0.18, sd: 0.04, bounds: [0.02, 2]}           # the substrate that gives half of it
      yield_xs: {value: 0.55, sd: 0.05, bounds: [0.1, 1]}       # biomass per substrate
      decay: {value: 0.03, sd: 0.006, bounds: [0, 0.3]}
    inputs: [dilution, feed]
    sample_time: 1
    define:
      growth: mu_max*S/(K_s + S)
    states:
      X: {rate: (growth - dilution - decay)*X, initial: 1}
      S: {rate: dilution*(feed - S) - growth*X/yield_xs, initial: 0.1}
    outputs:                        # each assay has a floor, and an error in proportion
      biomass: {mean: X, noise: 0.05 + 0.03*X}
      substrate: {mean: S, noise: 0.05 + 0.03*S}

cases:
  bioreactor:
    model: culture
    samples: 48                     # two days
    inputs:
      dilution: {range: [0.02, 0.3], hold: 2}       # 1/h
      feed: {levels: [5, 15, 30], hold: 8}          # one of three bottles, changed once a shift
    limits:
      X: [0.5, 12]                  # neither washed out, nor denser than the aeration can serve
