import logging
from types import SimpleNamespace

import pytest

from oedflow import progress


@pytest.fixture
def clock(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "oedflow")
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_quick_work_is_silent(clock, caplog):
    for _ in progress.progress(range(20), "counting"):
        clock.now += 0.1
    assert not caplog.messages


def test_the_estimate_leaves_out_compilation(clock, caplog):
    for item in progress.progress(range(50), "counting"):
        with progress.compiling():
            clock.now += 60 * (item == 0)
        clock.now += 1
    assert "counting: 2%, 49 s left" in caplog.messages[:2]


def test_work_of_unknown_length_says_how_long_it_has_taken(clock, caplog):
    with progress.stage("fitting"):
        for _ in progress.progress(range(9), "starts", may_stop=True):
            clock.now += 4
            if clock.now > 4:
                break
        clock.now += 12
        progress.advance()
    assert caplog.messages == ["starts: at most 32 s left", "fitting: 20 s so far"]
