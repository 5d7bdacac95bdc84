"""Plants with limits and uncertain parameters, as (model, case), for judging the default search."""

CASES = {
    "furnace": (
        """
        parameters:
          link: {value: 0.08, sd: 0.012}
          radiation: {value: 0.6, sd: 0.09}
          load: {value: 0.03, sd: 0.004}
          loss: {value: 0.01, sd: 0.002, bounds: [0, 1]}
        inputs: [heat]
        sample_time: 2
        states:
          element: {rate: 40*heat - link*(element - charge) - radiation*((element/400)^4 - 0.3), initial: 296}
          charge: {rate: load*(element - charge) - loss*(charge - 296), initial: 296}
        outputs:
          y: {mean: charge, noise: 1}
        """,
        "{samples: 120, inputs: {heat: {range: [0, 1]}}, limits: {element: [-inf, 600]}}",
    ),
    "crane": (
        """
        parameters:
          stiffness: {value: 2, sd: 0.1}
          damping: {value: 0.2, sd: 0.04}
          gain: {value: 1, sd: 0.08}
        inputs: [push]
        sample_time: 0.3
        states:
          angle: {rate: speed}
          speed: {rate: gain*push*cos(angle) - stiffness*sin(angle) - damping*speed}
        outputs:
          y: {mean: angle, noise: 0.02}
        """,
        "{samples: 100, inputs: {push: {range: [-1, 1], max_step: 0.5}}, limits: {angle: [-0.6, 0.6]}}",
    ),
    "motor": (
        """
        parameters:
          torque: {value: 6, sd: 0.5}
          drag: {value: 0.02, sd: 0.004}
          friction: {value: 0.3, sd: 0.06}
          heating: {value: 1.2, sd: 0.1}
        inputs: [current]
        sample_time: 0.5
        states:
          speed: {rate: torque*current - drag*speed*sqrt(1 + speed^2) - friction*speed}
          warmth: {rate: heating*current^2 - 0.05*warmth}
        outputs:
          tacho: {mean: speed, noise: 0.3}
          probe: {mean: warmth, noise: 1}
        """,
        "{samples: 120, inputs: {current: {range: [-3, 3], hold: 2}}, limits: {speed: [-15, 15], warmth: [-inf, 40]}}",
    ),
    "infusion": (
        """
        parameters:
          most: {value: 4, sd: 0.5}
          half: {value: 5, sd: 0.8}
          out: {value: 0.4, sd: 0.06}
          back: {value: 0.15, sd: 0.025}
        inputs: [drip]
        sample_time: 1
        states:
          blood: {rate: drip - most*blood/(half + blood) - out*blood + back*tissue}
          tissue: {rate: out*blood - back*tissue}
        outputs:
          y: {mean: blood, noise: 0.3}
        """,
        "{samples: 72, inputs: {drip: {range: [0, 15]}}, limits: {blood: [-inf, 20]}}",
    ),
    "pond": (
        """
        parameters:
          growth: {value: 0.8, sd: 0.08}
          room: {value: 10, sd: 1}
          catch: {value: 1, sd: 0.12}
        inputs: [effort]
        sample_time: 0.5
        states:
          fish: {rate: growth*fish*(1 - fish/room) - catch*effort*fish, initial: 6}
        outputs:
          y: {mean: fish, noise: 0.3}
        """,
        "{samples: 60, inputs: {effort: {range: [0, 1.5]}}, limits: {fish: [1.5, inf]}}",
    ),
    "exchanger": (
        """
        parameters:
          transfer: {value: 0.5, sd: 0.06}
          exponent: {value: 0.8, sd: 0.06}
          wall: {value: 0.2, sd: 0.03}
        inputs: [flow, steam]
        sample_time: 1
        states:
          metal: {rate: wall*(steam - metal) - 0.3*transfer*flow^exponent*(metal - water), initial: 40}
          water: {rate: 0.5*flow*(20 - water) + transfer*flow^exponent*(metal - water), initial: 30}
        outputs:
          y: {mean: water, noise: 0.3}
        """,
        """{samples: 80, inputs: {flow: {range: [0.2, 2], max_step: 0.4}, steam: {range: [40, 160], hold: 4}},
        limits: {water: [-inf, 65]}}""",
    ),
}
