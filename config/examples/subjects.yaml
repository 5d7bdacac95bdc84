# A drug that is swallowed once, by subjects who differ. How many does it take to learn the typical clearance, and when
# should their blood be drawn? Units: mg, L and h.
seed: 1

models:
  oral:
    parameters:
      CL: {value: 2.5, variation: 0.3}        # between subjects, its logarithm has an sd of 0.3
      V: {value: 30, variation: 0.2}
      ka: 1.2                                 # the same for all
      share: 0.1                              # the assay's relative error
    inputs:
      pill: {dose: gut}
    states:
      gut: {rate: -ka*gut}
      body: {rate: ka*gut - CL/V*body}
    outputs:
      conc: {mean: body/V, noise: 0.02 + share*body/V, loq: 0.5}        # below 0.5, the assay says only that
    derived: {half_life: log(2)*V/CL}

cases:
  subjects:
    model: oral
    experiments: 60                 # subjects, at most
    groups: 1                       # all follow one protocol
    precision: {CL: 6%}
    times: {count: 4, range: [0.25, 48], gap: 0.5}
    inputs:
      pill: {levels: [100, 200, 300, 400], at: [0]}
    limits:
      conc: [-inf, 15]              # at every moment, for 99% of subjects
