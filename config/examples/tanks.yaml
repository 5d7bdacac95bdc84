# Cascaded tanks: a pump fills the upper tank, which drains into the lower one, which drains away.
# Only the lower level is measured. Units: cm, s and V.
seed: 1

models:
  tanks:
    parameters:                     # sd says how far off each guess may be
      drain1: {value: 0.05, sd: 0.005, bounds: [0.005, 0.5]}    # out of the upper tank
      fill2: {value: 0.05, sd: 0.005, bounds: [0.005, 0.5]}     # into the lower tank
      drain2: {value: 0.06, sd: 0.006, bounds: [0.005, 0.5]}    # out of the lower tank
    constants:
      # The upper level is never seen, so its scale is arbitrary and one gain must be known.
      pump_gain: 0.04               # cm/s per V, timed with a measuring jug
      idle: 2                       # the voltage at which the rig settles before the experiment
    inputs: [pump]
    sample_time: 5
    define:
      head1: sqrt(max(upper, 0))    # Torricelli's law. The max keeps an empty tank a number
      head2: sqrt(max(lower, 0))
    states:
      upper:
        rate: pump_gain*pump - drain1*head1
        initial: (pump_gain*idle/drain1)^2
      lower:
        rate: fill2*head1 - drain2*head2
        initial: (fill2*pump_gain*idle/(drain1*drain2))^2
    outputs:
      level: {mean: lower, noise: 0.1}

cases:
  tanks:
    model: tanks
    samples: 180                    # a quarter of an hour
    inputs:
      pump: {range: [0, 10], hold: 2}   # the controller takes a new voltage every 10 s
    limits:                         # both tanks overflow at 20 cm
      upper: [-inf, 20]
      lower: [-inf, 20]
