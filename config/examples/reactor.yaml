# A stirred reactor with an exothermic first-order reaction, cooled through its jacket. Too warm a jacket
# ignites it, and the equations then turn stiff. Units: mol, L, J, K and min.
seed: 1

models:
  reactor:
    parameters:
      # Arrhenius' law about 350 K. In the form 7.2e10*exp(-8750/T), a 1% doubt in 8750 alone
      # would move the rate by 30%.
      k350: {value: 1, sd: 0.05, bounds: [0.1, 10]}             # the rate constant at 350 K
      activation: {value: 8750, sd: 200, bounds: [4000, 15000]} # E/R
      UA: {value: 5e4, sd: 1500, bounds: [1e4, 2e5]}            # heat transfer to the jacket
    constants:
      flow: 100
      volume: 100
      feed_conc: 1
      feed_temp: 350
      reaction_heat: 5e4            # J/mol
      heat_capacity: 239            # J/(L K)
    inputs: [jacket]
    sample_time: 0.1
    define:
      reaction: k350*exp(-activation*(1/T - 1/350))*conc
      dilution: flow/volume
    states:                         # they start at rest, with the jacket at 295 K
      conc:
        rate: dilution*(feed_conc - conc) - reaction
        initial: 0.927
      T:
        rate: dilution*(feed_temp - T) + (reaction_heat*reaction + UA*(jacket - T)/volume)/heat_capacity
        initial: 317.7
    outputs:
      temperature: {mean: T, noise: 0.3}

cases:
  reactor:
    model: reactor
    samples: 200                    # 20 minutes
    inputs:
      jacket: {range: [280, 315], max_step: 3}   # the jacket's loop follows at most 3 K a sample
    limits:
      T: [-inf, 340]                # the safety trip
