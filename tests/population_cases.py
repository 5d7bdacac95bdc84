"""Models with variation between individuals. The first three are from PopED's manual."""

_ORAL = """
inputs: {pill: {dose: gut%s}}
states:
  gut: {rate: -ka*gut}
  body: {rate: ka*gut - CL/V*body}
"""
_WARFARIN = """
parameters:
  CL: {value: 0.15, variation: sqrt(0.07)}
  V: {value: 8, variation: sqrt(0.02)}
  ka: {value: 1, variation: sqrt(0.6)}
  share: 0.1
"""
WARFARIN = _WARFARIN + _ORAL % "" + "outputs: {conc: {mean: body/V, noise: share*body/V}}"
WARFARIN_ADDITIVE = (
    _WARFARIN + "  floor: 0.5" + _ORAL % "" + "outputs: {conc: {mean: body/V, noise: sqrt(floor^2 + (share*body/V)^2)}}"
)
ONE_PILL = "inputs: {pill: {levels: [70], at: [0]}}"
EIGHT_TIMES = f"{{experiments: 32, groups: 1, times: {{count: 8, range: [0, 120]}}, {ONE_PILL}, estimator: linearised}}"

DAILY = (
    """
parameters:
  V: {value: 72.8, variation: 0.3}
  ka: {value: 0.25, variation: 0.3}
  CL: {value: 3.75, variation: 0.25}
  share: 0.2
"""
    + _ORAL % ", fraction: 0.9"
    + "outputs: {conc: {mean: body/V, noise: sqrt(5e-6 + (share*body/V)^2)}}"
)
DAILY_CASE = """
groups: [{experiments: 20, inputs: {pill: 20}}, {experiments: 20, inputs: {pill: 40}}]
inputs: {pill: {range: [0, 40], every: 24}}
times: [{count: 3, range: [0, 10]}, {count: 2, range: [240, 248]}]
estimator: linearised
"""

THEOPHYLLINE = """
parameters: {ke: 0.1, ka: {value: 1, variation: 0.5}, CL: {value: 0.05, variation: 0.3}}
inputs: [Dose]
outputs: {conc: {mean: Dose*ke*ka/(CL*(ka - ke))*(exp(-ke*time) - exp(-ka*time))}}
"""

TWO_SCHEDULES = "groups: [{times: [1, 2, 3]%s}, {times: [4, 5, 20, 120]%s}], " + ONE_PILL + ", estimator: linearised"

DECAY = """
parameters: {k: {value: 0.5, variation: 0.9}}
outputs: {y: {mean: 10*exp(-k*time), noise: 1%s}}
"""
LINE = """
parameters:
  a: {value: 2, variation: {value: 0.5, law: normal, correlation: {b: 0.4}}}
  b: {value: 1, variation: {value: 0.3, law: normal}}
  s: 0.4
inputs: [x]
outputs: {y: {mean: a + b*x, noise: s}}
"""
