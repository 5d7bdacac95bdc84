# A batch reaction, 2 A -> B -> C. Each batch has its own temperature and charge, and a few samples go to the
# chromatograph. How many batches does it take, and when should each be sampled? Units: mol/L, K and h.
seed: 1

models:
  kinetics:
    parameters:
      k1: {value: 0.5, sd: 0.1, bounds: [0.01, 10]}     # the rate constants at 330 K
      k2: {value: 0.15, sd: 0.03, bounds: [0.01, 10]}
      E1: 6000                                          # the activation energies over R
      E2: 9000
    inputs: [T, charge]
    define:
      first: k1*exp(E1*(1/330 - 1/T))*A^2
      second: k2*exp(E2*(1/330 - 1/T))*B
    states:
      A: {rate: -2*first, initial: charge}
      B: {rate: first - second}
    outputs:
      reactant: {mean: A, noise: 0.02}
      product: {mean: B, noise: 0.02}

cases:
  batch:
    model: kinetics
    experiments: 8                  # at most
    precision: 3%                   # on every parameter: the fewest batches that reach it are found
    times: {count: 4, range: [0.1, 8], gap: 0.25}       # one working day, and a sample takes a quarter of an hour
    inputs:
      T: {range: [310, 360], constant: true}
      charge: {range: [0.5, 2], constant: true}
    require: T + 20*charge <= 385   # a hot batch must be dilute, or the cooling cannot keep up
