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

# The second example of differential equations that pydex publishes: A → ν B, of unknown order.
UNKNOWN_ORDER = """
parameters: {level: -4.50424, energy: 2.20166, order: 1, nu: 0.5}
inputs: [charge, T]
define: {r: exp(level + energy*(T - 273.15)/T)*A^order}
states:
  A: {rate: -r, initial: charge}
  B: {rate: nu*r}
outputs:
  a: {mean: A, noise: 1}
  b: {mean: B, noise: 1}
"""
UNKNOWN_ORDER_CASE = """
experiments: 100
times: {count: %d, range: [0, 200], every: 20, gap: 20}
inputs: {charge: {range: [1, 5], constant: true}, T: {range: [273.15, 323.15], constant: true}}
"""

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

VARIED = {
    "Epidemic counts, two outbreaks": (
        """
        parameters: {beta: 0.9, gamma: 0.25, seen: 0.4}
        inputs: [seeded]
        states:
          S: {rate: -beta*S*I/1000, initial: 1000 - seeded}
          I: {rate: beta*S*I/1000 - gamma*I, initial: seeded}
        outputs:
          cases: {counts: seen*I}
        """,
        """
        experiments: 2
        times: {count: 4, range: [0, 40], gap: 1}
        inputs: {seeded: {range: [1, 50], constant: true}}
        """,
    ),
    "Saturable infusion, with `sd`": (
        """
        parameters:
          Vm: {value: 12, sd: 2}
          Km: {value: 3, sd: 0.6, bounds: [0.5, 10]}
          V: 10
          k12: {value: 0.4, sd: 0.08}
          k21: 0.15
        inputs: {drip: {dose: blood, duration: 1}}
        states:
          blood: {rate: -Vm*blood/(Km*V + blood) - k12*blood + k21*tissue}
          tissue: {rate: k12*blood - k21*tissue}
        outputs:
          conc: {mean: blood/V, noise: 0.05 + 0.1*blood/V}
        """,
        "{experiments: 3, times: {count: 4, range: [0, 48]}, inputs: {drip: {levels: [20, 100, 400], at: [0]}}}",
    ),
    "Stiffening spring": (
        """
        parameters: {k: {value: 9, sd: 0}, c: 0.25, cubic: {value: 2, sd: 0}, offset: 0.1}
        inputs: [pull]
        states:
          x: {rate: v, initial: pull}
          v: {rate: -k*x - c*v - cubic*x^3}
        outputs:
          y: {mean: x + offset, noise: 0.02}
        """,
        "{times: {count: 5, range: [0, 20]}, inputs: {pull: {range: [0.1, 1.5], constant: true}}}",
    ),
    "Semi-batch reaction, with a limit": (
        """
        parameters: {k1: 0.8, k2: 0.15, k3: 0.05}
        inputs: [feed]
        states:
          A: {rate: -k1*A*B, initial: 1}
          B: {rate: feed - k1*A*B - 2*k2*B^2, initial: 0}
          C: {rate: k1*A*B - k3*C, initial: 0}
        outputs:
          product: {mean: C, noise: 0.01}
        """,
        """
        times: {count: 5, range: [0.5, 20], gap: 0.5}
        inputs: {feed: {range: [0, 0.4], every: 4}}
        limits: {B: [-inf, 0.5]}
        """,
    ),
    "Radiating heater, with a limit": (
        """
        parameters: {loss: 0.1, gain: 2, lag: 1.5, radiation: 0.002}
        inputs: [power]
        states:
          core: {rate: gain*power - loss*core - radiation*core^2, initial: 0}
          probe: {rate: (core - probe)/lag, initial: 0}
        outputs:
          reading: {mean: probe, noise: 0.1}
        """,
        """
        times: {count: 5, range: [1, 30]}
        inputs: {power: {range: [0, 3], every: 5}}
        limits: {core: [-inf, 25]}
        """,
    ),
    "Fed batch, with a limit": (
        """
        parameters: {mu: 0.4, Ks: 0.8, Y: 0.5, death: 0.02}
        inputs: [feed]
        states:
          X: {rate: mu*S/(Ks + S)*X - death*X - feed*X, initial: 0.5}
          S: {rate: feed*(20 - S) - mu*S/(Ks + S)*X/Y, initial: 2}
        outputs:
          biomass: {mean: X, noise: 0.1}
          sugar: {mean: S, noise: 0.2}
        """,
        """
        times: {biomass: {count: 3, range: [1, 24]}, sugar: {count: 4, range: [1, 24], gap: 1}}
        inputs: {feed: {range: [0, 0.25], every: 4}}
        limits: {S: [-inf, 6]}
        """,
    ),
    "Inhibited enzyme, five wells": (
        """
        parameters: {V: 1.2, K: 4, Ki: 0.7, Kp: 9, decay: 0.01}
        inputs: [substrate, inhibitor]
        define: {left: substrate - P}
        states:
          P: {rate: V*exp(-decay*time)*left/(K*(1 + inhibitor/Ki + P/Kp) + left)}
        outputs:
          product: {mean: P, noise: 0.1}
        """,
        """
        experiments: 5
        criterion: A
        times: {count: 2, range: [0, 90]}
        inputs: {substrate: {range: [1, 40], constant: true}, inhibitor: {range: [0, 10], constant: true}}
        """,
    ),
    "Pinene, two of five outputs": (
        """
        parameters: {k1: 5.9e-5, k2: 3.0e-5, k3: 2.0e-5, k4: 2.7e-4, k5: 4.0e-5}
        states:
          a: {rate: -(k1 + k2)*a, initial: 100}
          b: {rate: k1*a}
          c: {rate: k2*a - (k3 + k4)*c + k5*e}
          d: {rate: k3*c}
          e: {rate: k4*c - k5*e}
        outputs:
          ya: {mean: a, noise: 1}
          yb: {mean: b, noise: 1}
          yc: {mean: c, noise: 0.5}
          yd: {mean: d, noise: 0.5}
          ye: {mean: e, noise: 1}
        """,
        "times: {count: 4, range: [0, 40000], gap: 1000, outputs: 2}",
    ),
}
"""But for the fed batch, cases that the search's settings were not chosen on."""
