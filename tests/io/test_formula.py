import math
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oedflow.formulas import syntax


def value(text, **names):
    return syntax.substitute(syntax.parse(text), {name: float(x) for name, x in names.items()})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a*x^2 + b", 19),
        ("a*x**2 + b", 19),
        ("-x^2", -9),
        ("a^x^a", 512),
        ("a^-b", 0.5),
        ("x - a - b", 0),
        ("x/a/a", 0.75),
        ("1e-3*x + 7.2E10", 72000000000.003),
        ("−x × a", -6),
        ("max(a, x, b) - min(a, b)\n + abs(-a)", 4),
        ("010 + .5", 10.5),
    ],
)
def test_values(text, expected):
    assert value(text, a=2, x=3, b=1) == expected


@pytest.mark.parametrize("name", ["lambda", "in", "None", "E", "I", "θ", "e1", "µ_max", "j"])
def test_any_name_is_ordinary(name):
    assert value(f"2*{name} + 1", **{name: 4}) == 9


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x.real", "only names"),
        ("__import__('os')", "no meaning"),
        ("x[0]", "no meaning"),
        ("x if a else b", "not a formula"),
        ("2x", "product"),
        ("(a)(b) + 2(a)", "only names"),
        ("x // 2", "only names"),
        ("0,5*x", "decimals with a point"),
        ("exp(a, b)", "2 arguments"),
        ("max(a)", "two or more"),
        ("x/0", "divides by zero"),
        ("sqrt(-1)", "not a finite number"),
        ("1e999", "not a finite number"),
        ("", "not a formula"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(ValueError, match=cause):
        syntax.parse(text)


@pytest.mark.parametrize(
    "text", ["9^9^9^9", "(" * 3000 + "x" + ")" * 3000, "-" * 9000 + "x", "x^" * 4000 + "x", "x+" * 10**6]
)
def test_bombs_are_refused_at_once(text):
    start = time.process_time()
    with pytest.raises(ValueError, match=r"finite|nested|longer"):
        syntax.parse(text)
    assert time.process_time() - start < 1


def test_a_long_sum_is_not_deep():
    assert value(" + ".join(["x"] * 500), x=2) == 1000


@given(st.text("xa1.e5+-*/^(), \tθ_[]'") | st.text(max_size=12))
def test_any_text_gives_a_tree_or_a_refusal(text):
    try:
        tree = syntax.parse(text)
    except ValueError as refusal:
        assert str(refusal)
    else:
        assert all(name in text for name in syntax.names(tree))
        assert not isinstance(tree, float) or math.isfinite(tree)
