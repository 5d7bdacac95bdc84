# An enzyme assay with a competitive inhibitor. The model has no states, so the design is a list of runs:
# which concentrations to pipette into each well. Units: mM, and the reader's counts per minute.
seed: 1

models:
  inhibition:
    parameters:
      V: {value: 200, bounds: [0, inf]}
      Km: {value: 0.1, sd: 0.03, bounds: [0.01, 1]}     # the design serves every value that sd allows
      Ki: {value: 0.02, sd: 0.008, bounds: [0.002, 0.2]}
    inputs: [substrate, inhibitor]
    outputs:
      rate:
        mean: V*substrate/(Km*(1 + inhibitor/Ki) + substrate)
        noise: 5

cases:
  enzyme:
    model: inhibition
    samples: 24                     # wells
    inputs:
      substrate: {range: [0, 2]}    # its solubility is the limit
      inhibitor: {levels: [0, 0.01, 0.03, 0.1, 0.3]}    # the stock dilutions at hand
    next: {rule: D, runs: 8}        # `oedflow next` proposes a column of wells at a time
