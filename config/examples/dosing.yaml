# A drug that is swallowed twice, a day apart. Which doses, and when should blood be drawn? Units: mg, L and h.
seed: 1

models:
  oral:
    parameters:
      CL: {value: 2.5, sd: 0.4, bounds: [0.5, 10]}      # clearance
      V: {value: 30, sd: 4, bounds: [10, 100]}
      ka: {value: 1.2, sd: 0.3, bounds: [0.2, 5]}       # the rate of absorption
    inputs:
      pill: {dose: gut}
    states:
      gut: {rate: -ka*gut}
      body: {rate: ka*gut - CL/V*body}
    outputs:
      conc: {mean: body/V, noise: 0.1 + 0.05*body/V}
    derived: {half_life: log(2)*V/CL}

cases:
  dosing:
    model: oral
    times:
      count: 6
      range: [[0.25, 10], [23, 34]]                     # the clinic's hours
      gap: 0.5
    inputs:
      pill: {levels: [100, 200, 300, 400], at: [0, 24]}
    limits:
      conc: [-inf, 15]              # at every moment, and for every patient that the sds allow
