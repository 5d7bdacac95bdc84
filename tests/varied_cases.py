"""Dynamic cases of many kinds, as (model, case), for judging the default search."""

CASES = {
    "resonant": (
        """
        parameters: {a: 1.86, b: -0.96, gain: 1}
        inputs: [u]
        states:
          x: {next: a*x + b*z + gain*u, noise: 0.05}
          z: {next: x}
        outputs:
          y: {mean: x, noise: 2}
        """,
        "{samples: 600, inputs: {u: {levels: [-1, 1]}}}",
    ),
    "saturating": (
        """
        parameters: {a: 0.8, b: 0.6, top: 2}
        inputs: [u]
        states:
          x: {next: a*x + b*u, noise: 0.05}
        outputs:
          y: {mean: top*tanh(x), noise: 0.1}
        """,
        "{samples: 500, inputs: {u: {range: [-2, 2]}}}",
    ),
    "slow": (
        """
        parameters: {a: 0.995, b: 0.02, c: 0.002}
        inputs: [u]
        states:
          x: {next: a*x + b*u - c*x^2, noise: 0.002}
        outputs:
          y: {mean: x, noise: 0.1}
        """,
        "{samples: 1000, inputs: {u: {levels: [0, 0.5, 1]}}}",
    ),
    "four states": (
        """
        parameters: {a: 0.9, b: 0.7, c: 0.5, k: 0.3, bend: 0.2}
        inputs: [u]
        states:
          x1: {next: a*x1 - k*x4 + u, noise: 0.05}
          x2: {next: b*x2 + 0.3*tanh(x1)}
          x3: {next: c*x3 + x2, noise: 0.05}
          x4: {next: 0.5*x4 + 0.2*x3}
        outputs:
          y: {mean: x3 + bend*x3^2, noise: 0.3}
        """,
        "{samples: 400, inputs: {u: {levels: [-1, 0, 1]}}}",
    ),
    "counts": (
        """
        parameters: {growth: 0.3, crowding: 0.004, kill: 0.5}
        inputs: [u]
        states:
          x: {next: x + growth - crowding*exp(x) - kill*u, noise: 0.05, initial: 3}
        outputs:
          y: {counts: exp(x)}
        """,
        "{samples: 300, inputs: {u: {range: [0, 1]}}}",
    ),
    "strong process noise": (
        """
        parameters: {a: 1.5, b: 0.7}
        inputs: [u]
        states:
          x: {next: a*x/(1 + x^2) + b*u, noise: 0.8}
        outputs:
          y: {mean: x, noise: 0.5}
        """,
        "{samples: 400, inputs: {u: {levels: [-1, -0.5, 0, 0.5, 1]}}}",
    ),
    "two inputs": (
        """
        parameters: {a: 0.85, b: 0.5, c: 0.3, d: 0.1}
        inputs: [u, v]
        states:
          x: {next: a*x + b*u + c*v + d*x*v, noise: 0.1}
        outputs:
          y: {mean: x, noise: 0.2}
        """,
        "{samples: 500, inputs: {u: {power: 1}, v: {range: [0, 1], hold: 5}}}",
    ),
    "ten levels": (
        """
        parameters: {a: 1, b: 0.6, c: -0.3, cubic: 0.4}
        inputs: [u]
        define: {w: a*u + b*last + c*older}
        states:
          last: {next: u}
          older: {next: last}
        outputs:
          y: {mean: w - cubic*w^3/(1 + w^2), noise: 0.1}
        """,
        "{samples: 500, inputs: {u: {levels: [-1, -7/9, -5/9, -1/3, -1/9, 1/9, 1/3, 5/9, 7/9, 1]}}}",
    ),
    "pendulum": (
        """
        parameters: {stiffness: 4, damping: 0.3, gain: 1}
        inputs: [u]
        sample_time: 0.2
        states:
          angle: {rate: speed}
          speed: {rate: gain*u - stiffness*sin(angle) - damping*speed}
        outputs:
          y: {mean: angle, noise: 0.05}
        """,
        "{samples: 200, inputs: {u: {range: [-0.5, 0.5], max_step: 0.3}}, criterion: A}",
    ),
}
