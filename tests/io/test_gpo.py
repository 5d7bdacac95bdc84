import pytest

from models import LINEAR, job_of
from oedflow.errors import UserError


@pytest.mark.parametrize(
    ("limits", "search", "message"),
    [
        ("levels: [-1, 1], max_step: 2", "", r"inputs\.u\.max_step: a random input cannot obey it"),
        ("range: [-1, 1]", "", r"inputs\.u: the markov family needs 'levels'"),
        ("levels: [-1, 1]", "family: ar", r"inputs\.u\.levels: the ar family needs"),
        ("levels: [-1, 1]", "order: 6", r"search\.order: .* over 500 extreme points"),
        ("levels: [-1, 0, 1]", "order: 50", r"search\.order: .* over 500 extreme points"),
        ("power: 1, hold: 50", "family: ar, order: 3", r"search\.order: 'u' takes fewer values"),
        ("levels: [-1, 1]", "iterations: 10, starts: 10", r"search\.starts: the starts are part"),
        ("levels: [-1, 1]", "iterations: 1e9", r"search\.iterations: this is above the limit"),
    ],
)
def test_what_a_family_cannot_obey_is_refused(limits, search, message):
    with pytest.raises(UserError, match=message):
        job_of(LINEAR, f"{{samples: 100, inputs: {{u: {{{limits}}}}}, search: {{method: gpo, {search}}}}}")
