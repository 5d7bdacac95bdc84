# A config to start from. Run it with: oedflow run config.yaml
# Each case gets results/CASE/design.csv, the experiment to make, and results/CASE/summary.json.
seed: 1                             # the same seed gives the same results

models:
  heater:                           # a dynamic model: it has states
    parameters:                     # what the experiment should estimate, with your best guesses
      decay: 0.9
      gain: 0.5
    inputs: [power]
    states:
      warmth:
        next: decay*warmth + gain*power   # for a differential equation, write rate: and give sample_time:
        noise: 0.05                 # noise is always a standard deviation
    outputs:
      reading: {mean: warmth, noise: 0.2}

  enzyme:                           # a regression model: no states, and its inputs are its factors
    parameters: {V: 200, K: 0.1}
    inputs: [conc]
    outputs:
      rate: {mean: V*conc/(K + conc), noise: 10}

cases:
  heating:
    model: heater
    samples: 200                    # the length of the experiment
    inputs:
      power: {levels: [0, 1]}       # or {range: [0, 1]}, or {power: 1} for a mean square

  assay:
    model: enzyme
    samples: 12                     # the number of runs
    inputs:
      conc: {range: [0, 1.1]}
    criterion: D                    # or A, E, I, {c: FORMULA}, {Ds: [names]}
