"""Whole experiments whose best designs are known, and others of many kinds."""

SERIES_REACTION = """
parameters: {k1: 0.7, k2: 0.2}
states:
  A: {rate: -k1*A, initial: 1}
  B: {rate: k1*A - k2*B}
outputs:
  B: {mean: B, noise: 0.01}
"""

# Atkinson, Chaloner, Herzberg and Juritz (1993): y = c (exp(-a t) - exp(-b t)).
COMPARTMENTS = """
parameters: {c: {value: 21.8, sd: 0}, a: {value: 0.05884, sd: 0}, b: {value: 4.298, sd: 0}}
inputs: {dose: {dose: gut}}
states:
  gut: {rate: -b*gut}
  body: {rate: (b - a)*c*gut - a*body}
outputs:
  y: {mean: body, noise: 1}
derived: {area: c*(1/a - 1/b), peak_time: log(b/a)/(b - a)}
"""
ONE_DOSE = "inputs: {dose: {levels: [1], at: [0]}}"

# The reactor of Pyomo.DoE's documentation.
REACTOR = """
parameters: {A1: 84.79, A2: 371.72, E1: 7.78, E2: 15.05}
inputs: [charge, T]
define: {k1: A1*exp(-1000*E1/(8.314*T)), k2: A2*exp(-1000*E2/(8.314*T))}
states:
  CA: {rate: -k1*CA, initial: charge}
  CB: {rate: k1*CA - k2*CB}
outputs:
  A: {mean: CA, noise: 0.01}
  B: {mean: CB, noise: 0.01}
  C: {mean: charge - CA - CB, noise: 0.01}
"""
REACTOR_CASE = """
times: {range: [0, 1], every: 0.125}
inputs:
  charge: {range: [1, 5], constant: true}
  T: {range: [300, 700], every: 0.125}
"""

# Sager (2013). Each sample stands for 0.1 units of time at a unit rate of information.
FISHING = """
parameters: {p1: {value: 1, sd: 0}, p2: {value: 1, sd: 0}}
inputs: [u]
states:
  x: {rate: x - p1*x*y - 0.4*u*x, initial: 0.5}
  y: {rate: -y + p2*x*y - 0.2*u*y, initial: 0.7}
outputs:
  prey: {mean: x, noise: sqrt(10)}
  predators: {mean: y, noise: sqrt(10)}
"""
FISHING_CASE = """
criterion: A
times:
  prey: {count: 40, range: [0.05, 11.95], every: 0.1, gap: 0.1}
  predators: {count: 40, range: [0.05, 11.95], every: 0.1, gap: 0.1}
inputs:
  u: {range: [0, 1], every: 0.25}
"""

ORAL = """
parameters: {CL: 0.15, V: 8, ka: 1}
inputs: {pill: {dose: gut}}
states:
  gut: {rate: -ka*gut}
  body: {rate: ka*gut - CL/V*body}
outputs:
  conc: {mean: body/V, noise: 0.1 + 0.05*body/V}
"""

BATCH = """
parameters: {k1: 0.5, E1: 6000, k2: 0.15, E2: 9000}
inputs: [T, charge]
define: {r1: k1*exp(E1*(1/330 - 1/T))*A^2, r2: k2*exp(E2*(1/330 - 1/T))*B}
states:
  A: {rate: -r1, initial: charge}
  B: {rate: r1 - r2}
outputs:
  a: {mean: A, noise: 0.02}
  b: {mean: B, noise: 0.02}
"""
BATCH_INPUTS = "inputs: {T: {range: [310, 360], constant: true}, charge: {range: [0.5, 2], constant: true}}"

EXPONENTIALS = """
parameters: {a: 4.5, b: -1.5, c: -2}
inputs: [x]
outputs:
  y: {mean: a + b*exp(x) + c*exp(-x), noise: 1}
"""
QUADRATIC = """
parameters: {q0: 1, q1: 1, q2: 1}
inputs: [x]
outputs:
  y: {mean: q0 + q1*x + q2*x^2, noise: 1}
"""

SCHEFFE = """
parameters: {b1: 1, b2: 2, b3: 3, b12: 1, b13: 1, b23: 1}
inputs: [x1, x2, x3]
outputs:
  y: {mean: b1*x1 + b2*x2 + b3*x3 + b12*x1*x2 + b13*x1*x3 + b23*x2*x3, noise: 0.1}
"""
SHARES = "inputs: {x1: {range: [0, 1]}, x2: {range: [0, 1]}, x3: {range: [0, 1]}}"
