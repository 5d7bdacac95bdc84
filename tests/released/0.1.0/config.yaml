# Release 0.1.0 wrote results/ from this config, and fitted each CASE.csv to give CASE.json. The data are made up.
seed: 3
models:
  tank:
    parameters:
      drain: {value: 0.4, bounds: [0, inf], sd: 0.02}
      gain: 1.5
    constants: {area: 2}
    define: {outflow: "drain*sqrt(max(level, 0))"}
    tables: {valve: {x: [0, 0.5, 1], y: [0, 0.3, 1]}}
    inputs: [pump, rain]
    sample_time: 1/3
    states:
      level: {rate: (gain*valve(pump) + rain - outflow)/area, initial: 1}
    outputs:
      gauge: {mean: level, noise: 0.02}
  loop:
    parameters: {a: 0.7, b: 1}
    inputs: u
    states:
      t: {next: a*t + b*u, noise: 0.1, initial_sd: 0.2}
    outputs:
      y: {mean: t, noise: 0.1}
  decay:
    parameters: {start: 40, k: 0.3}
    inputs: [time, experiment]
    outputs:
      signal: {mean: experiment*start*exp(-k*time)}
cases:
  tank:
    model: tank
    samples: 12
    inputs:
      pump: {range: [0, 1], hold: 2, max_step: 0.6}
      rain: {given: weather.csv}
    limits: {level: [0, 2.5]}
    criterion: A
    search: {effort: 0.02}
    simulations: 0
  loop:
    model: loop
    samples: 20
    inputs:
      u: {levels: [-1, 1]}
    previous: earlier.csv
    search: {method: gpo, iterations: 8}
    estimator: {method: ffbsi, particles: 50}
    simulations: 0
  decay:
    model: decay
    samples: 8
    inputs:
      time: {range: [0, 10]}
      experiment: {levels: [1, 2]}
    criterion: {Ds: [k]}
    next: {rule: L, runs: 2}
