# Does a reaction slow down because it is reversible, or because its product poisons the catalyst? The design is the
# one on which the rival, however it is fitted, is furthest from the model. Units: mol/L and min.
seed: 1

models:
  poisoned:
    parameters: {k: 0.3, K: 4}
    inputs: [charge]
    states:
      A: {rate: -k*A/(1 + K*(charge - A)), initial: charge}
    outputs:
      left: {mean: A, noise: 0.04}
  reversible:
    parameters:
      forward: {value: 0.2, bounds: [0, 10]}            # a rival is free within its bounds
      back: {value: 0.02, bounds: [0, 10]}
    inputs: [charge]
    states:
      A: {rate: back*(charge - A) - forward*A, initial: charge}
    outputs:
      left: {mean: A, noise: 0.04}

cases:
  mechanisms:
    model: poisoned
    rivals: [reversible]
    criterion: T
    experiments: 2
    times: {count: 4, range: [0.5, 30], gap: 0.5}
    inputs:
      charge: {range: [0.2, 1], constant: true}
