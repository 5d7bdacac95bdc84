import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oedflow.errors import UserError
from oedflow.io.config.load import load_config
from oedflow.io.config.root import Job

CONFIG = """\
seed: 1
models:
  plant:
    parameters: {gamma: 2, beta: {value: 0.8, bounds: [0, inf]}}
    constants: {rate: 7.2e10}
    define: {square: x^2}
    inputs: [u]
    states:
      x: {next: 1/(gamma + square) + u, noise: 0.1}
    outputs:
      y: {mean: beta*square, noise: 1}
cases:
  main:
    model: plant
    samples: 1e3
    inputs:
      u: {levels: [-1, -1/3, 1e-3]}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "config.yaml")

    return load


def test_numbers_that_yaml_reads_as_text(load):
    job = load(CONFIG).job("main")
    assert job.case.inputs["u"].levels == [-1, -1 / 3, 0.001]
    assert (job.case.samples, job.model.constants["rate"]) == (1000, 7.2e10)


def test_names_that_yaml_reads_as_booleans(load):
    text = CONFIG.replace("[u]", "[on]").replace("+ u", "+ on").replace(" u:", " on:").replace("main", "no")
    assert load(text).job("no").model.input_names == ["on"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(load, encoding):
    assert load(CONFIG.replace("\n", "\r\n"), encoding) == load(CONFIG)


def test_merged_keys_may_be_overridden(load):
    config = load(CONFIG.replace("main:", "main: &base") + "  short: {<<: *base, samples: 5}\n")
    assert (config.cases["short"].samples, config.cases["short"].model) == (5, "plant")


def test_a_job_survives_json(load):
    job = load(CONFIG + "    criterion: {c: gamma/beta}\n    limits: {x: [-inf, 2]}\n").job("main")
    assert Job.model_validate_json(job.to_json()).model_dump() == job.model_dump()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed: 1", "seed: 1\nseed: 2", r"line 2: seed: this key appears twice"),
        ("samples:", "sampels:", r"line 15: cases.main.sampels: unknown key. Did you mean 'samples'"),
        ("beta*square", "beta*sqare", r"line 11: models.plant.outputs.y.mean: unknown name 'sqare'.*'square'"),
        ("beta*square", "max(beta, x)", r"outputs.y.*comma.*quotes"),
        ("noise: 0.1", "noise: 0,1", r"states.x.*decimals with a point"),
        ("beta*square", "beta*open(x)", r"'open' is not a function"),
        ("beta*square", "beta(x + 1)", r"write beta\*\(...\)"),
        ("noise: 1}", "noise: 0}", r"outputs.y.noise: this standard deviation is 0"),
        ("noise: 1}", "noise: -beta}", r"outputs.y.noise: this standard deviation is -0.8"),
        ("noise: 0.1", "noise: -0.1", r"states.x.noise: .* Make it positive"),
        ("noise: 0.1", "noise: 0.1, initial: x", r"initial: 'x' cannot be used here"),
        ("x^2}", "x*other, other: square}", r"define.*circular"),
        ("gamma: 2,", "gamma: 2, idle: 1,", r"parameters.idle: no formula uses it"),
        ("{rate:", "{gamma:", r"constants.gamma: this name is already in 'parameters'"),
        ("value: 0.8", "value: -1", r"beta.value: -1 is outside the bounds"),
        ("[u]", "[u]\n    sample_time: 1", r"sample_time: only states with a 'rate'"),
        ("model: plant", "model: plan", r"cases.main.model: no such model. Did you mean 'plant'"),
        ("main:", "../main:", r"becomes a folder"),
        ("main:", "a<b:", r"becomes a folder"),
        ("1e3", "2.5", r"samples: this must be a whole number"),
        ("1e3", "1e9", r"samples: this is above the limit of 100000"),
        ("1e3", "9^9^9^9", r"samples: .* not a finite number"),
        ("1e-3]}", "1e-3], range: [0, 1]}", r"inputs.u.range: it cannot be combined"),
        ("1e-3]}", "1e-3], max_step: 0.1}", r"max_step: neighbouring levels"),
        ("levels: [-1, -1/3, 1e-3]", "range: [1, 0]", r"range: write \[low, high\]"),
        ("levels: [-1, -1/3, 1e-3]", "range: [2, 3], power: 1", r"power: every input in the range"),
        ("levels: [-1, -1/3, 1e-3]", "given: absent.csv", r"given: there is no file"),
        ("1e3", "1e3\n    limits: {z: [0, 1]}", r"limits.z: the model has no such state or output"),
        ("1e3", "1e3\n    criterion: {Ds: [gama]}", r"Did you mean 'gamma'"),
        ("1e3", "1e3\n    criterion: {c: x}", r"criterion.c: 'x' cannot be used here"),
        ("1e3", "1e3\n    rivals: [[a]]", r"must be a single value, without \[...\] or \{...\}"),
        ("1e3", "1e3\n    next: {runs: 2}", r"next.runs: it applies only to a model without states"),
        ("1e3", "1e3\n    search: {iterations: 5}", r"search.iterations: unknown key"),
        ("1e3", "1e3\n    estimator: {method: kalman, error: 0.1}", r"estimator.error: unknown key"),
        ("1e3", "1e3\n    estimator: kalman", r"kalman needs a model that is linear"),
        ("1e3", "1e3\n    estimator: ffbsi", r"only 'search: \{method: gpo\}'"),
        ("1e3", "1e5\n    search: gpo\n    estimator: {method: ffbsi, particles: 1e6}", r"would store 1600 GB"),
        ("seed: 1", "seed: !!python/object/apply:os.system [ls]", r"tags are not supported"),
        ("  plant:", "\tplant:", r"line 3: not valid YAML"),
    ],
)
def test_a_refusal_names_the_place_and_the_remedy(load, old, new, message):
    with pytest.raises(UserError, match=rf"config.yaml.*{message}"):
        load(CONFIG.replace(old, new))


def test_ffbsi_names_the_estimator_for_a_state_without_noise(load):
    with pytest.raises(UserError, match=r"'x' has none. Use 'particle' or 'auto'"):
        load(CONFIG.replace(", noise: 0.1", "") + "    search: gpo\n    estimator: ffbsi\n")


def doubling(first, template, levels):
    return first + "".join(template.format(k=k, j=k - 1) for k in range(1, levels))


BOMBS = {
    "aliases": doubling("a0: &a0 [x, x]\n", "a{k}: &a{k} [*a{j}, *a{j}, *a{j}, *a{j}, *a{j}]\n", 15),
    "a loop of aliases": "models: &a {m: *a}",
    "brackets": "models: " + "[" * 100_000,
    "sub-formulas": CONFIG.replace("square: x^2", doubling("square: s49, s0: x", ", s{k}: s{j}*sin(s{j})", 50)),
    "size": CONFIG + "#" * 2_000_000,
}
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
resource.setrlimit(resource.RLIMIT_AS, (500 << 20, 500 << 20))
from oedflow.io.config.load import load_config
from oedflow.errors import UserError
try:
    load_config(sys.argv[1])
except UserError:
    print("refused", sorted({"numpy", "numba", "pandas"} & sys.modules.keys()))
"""


@pytest.mark.parametrize("bomb", BOMBS)
def test_bombs_are_refused_in_little_time_and_memory_without_heavy_libraries(tmp_path, bomb):
    (tmp_path / "bomb.yaml").write_text(BOMBS[bomb])
    run = subprocess.run([sys.executable, "-c", CAPPED, tmp_path / "bomb.yaml"], capture_output=True, text=True)
    assert run.stdout == "refused []\n", run.stderr


SCRAPS = [*":,{}[]-&*!|>#'\"\n \t\0é", "", "null", "1e400", "nan", "-1", "0", "[]", "{}", "<<: ", "? ", "x", "---"]


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, len(CONFIG)), st.integers(0, 12), st.sampled_from(SCRAPS)), max_size=3))
def test_any_damage_gives_a_config_or_a_refusal(tmp_path_factory, edits):
    text, path = CONFIG, tmp_path_factory.getbasetemp() / "damaged.yaml"
    for start, length, scrap in edits:
        text = text[:start] + scrap + text[start + length :]
    path.write_text(text)
    try:
        assert load_config(path).models
    except UserError as refusal:
        assert str(refusal).startswith(str(path))
