# A lithium-ion cell as an equivalent circuit: an open-circuit voltage, a resistor and two RC pairs.
# The voltage curve is made up, with a typical shape. Units: A, V, Ah, ohm and s. Discharge is positive.
seed: 1

models:
  cell:
    parameters:
      R0: {value: 0.03, sd: 0.003, bounds: [0.001, 0.3]}
      R1: {value: 0.015, sd: 0.003, bounds: [0.001, 0.3]}
      tau1: {value: 12, sd: 2, bounds: [1, 50]}
      R2: {value: 0.02, sd: 0.004, bounds: [0.001, 0.3]}
      tau2: {value: 150, sd: 30, bounds: [50, 1500]}
      capacity: {value: 2.5, sd: 0.1, bounds: [1, 5]}
    tables:                         # a lookup table is called like a function
      ocv:
        x: [0, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 1]
        y: [3.0, 3.35, 3.47, 3.57, 3.67, 3.82, 4.0, 4.08, 4.19]
    inputs: [current]
    sample_time: 2
    states:
      charge: {rate: -current/(3600*capacity), initial: 0.6}
      fast: {rate: (R1*current - fast)/tau1}
      slow: {rate: (R2*current - slow)/tau2}
    outputs:
      voltage: {mean: ocv(charge) - R0*current - fast - slow, noise: 0.002}   # the input acts at once

cases:
  battery:
    model: cell
    samples: 600                    # 20 minutes
    inputs:
      # It charges at up to 1C and discharges at up to 3C. A mean square of 9 A2 keeps it from warming.
      current: {range: [-2.5, 7.5], power: 9}
    limits:
      voltage: [3.2, 4.2]
