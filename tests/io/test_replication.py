import pytest

from oedflow.errors import UserError
from oedflow.io.config.load import load_config
from projects import ROOT

MAIN = ROOT / "config/config.yaml"


def test_the_printed_cases_have_the_papers_settings():
    config = load_config(MAIN)
    for name in ("example2", "example3_case1", "example3_case2", "example3_case3"):
        case = config.cases[name]
        assert (case.samples, case.search.iterations, case.search.random_starts) == (1000, 500, 20)
        assert (case.estimator.particles, case.estimator.trajectories) == (2500, 100)
        assert case.estimator.pairing == "printed"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("shown: example3_case3", "shown: example3_case4", r"input_paper\.shown: .* Did you mean"),
        ("minus: example2_constant", "minus: example2_constnt", r"printed\.2\.minus: .* 'example2_constant'"),
        ("[example3_ar, ", "[", r"readings\.As printed: list one case or baseline for each"),
        ("example2_constant: {", "example2: {", r"baselines\.example2: a case has this name"),
        ("{levels: [1]}}", "{levels: [1]}, pole: 0.5}", r"pole: it applies only to an input with 'power'"),
        ("{levels: [1]}}", "{levels: [1], hold: 2}}", r"input: give 'levels' or 'power', and nothing else"),
        ("ours: example3_case1_best", "ours: example3_case2_best", "give both cases the same model"),
        ("ours: example3_case1_best", "ours: example3_case1_sharp", "not a dynamic case with simulations"),
        (", printed: 14.57", "", r"printed\.0: say what is claimed"),
    ],
)
def test_a_mistake_in_the_papers_section_is_named(old, new, message, tmp_path):
    (tmp_path / "config.yaml").write_text(MAIN.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "config.yaml")
