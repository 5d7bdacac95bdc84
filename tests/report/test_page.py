import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from oedflow import api
from oedflow.estimates import Estimate
from oedflow.report.claims import Claim, Findings
from oedflow.report.page import Exhibit, Paper, render
from oedflow.report.page_charts import GRID, Axis, Chart, ellipse
from oedflow.report.tables import save_table
from projects import ROOT

ODD = "<b>R&D</b> 100% $x_1$ {{ 1 }}"
CONFIG = {
    "models": {
        ODD: {
            "parameters": {"pole_θ": 0.5, "gain": 1e-9, "offset": 0},
            "inputs": ["u"],
            "states": {"x": {"next": "pole_θ*x + 1e9*gain*u"}},
            "outputs": {"y": {"mean": "x + offset", "noise": 0.1}},
        }
    },
    "cases": {
        "rig_1": {
            "model": ODD,
            "samples": 40,
            "inputs": {"u": {"range": [-1, 1]}},
            "limits": {"x": ["-inf", 1.5]},
            "search": {"effort": 0.02},
            "simulations": 30,
        }
    },
}
# Chromium's window is at least 500 wide, so the page is measured in a frame.
PROBE = """<iframe style="width: {width}px; border: 0" srcdoc="{page}"></iframe><pre></pre><script>
onload = () => {{
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  const boxes = selector => all(selector).map(element => element.getBoundingClientRect());
  all("details").forEach(element => element.open = true);
  document.querySelector("pre").textContent = JSON.stringify({{
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    narrowest_curve: Math.min(...boxes("path.response").map(box => box.width)),
    leftmost_label: Math.min(...boxes("text").map(box => box.left)),
    images: all("img").map(image => image.naturalWidth),
    requests: frames[0].performance.getEntriesByType("resource").length,
    text: page.body.innerText,
  }});
}}</script>"""


@pytest.fixture(scope="module")
def view():
    return api.design(CONFIG, "rig_1", evidence=True)._view()


@pytest.fixture(scope="module")
def page(view):
    findings = Findings(ODD, ODD, [Claim(ODD, "=", Estimate(1.0, 0.01), printed=2.0)])
    exhibits = [Exhibit.read(ODD, ROOT / "figures" / name) for name in ("input_figure1.png", "input_table1.md")]
    assay = api.design(api.example("enzyme"), "enzyme")._view()
    return render(7, [view, assay], [Paper(findings, exhibits)])


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
@pytest.mark.parametrize("width", [360, 1200])
def test_a_browser_shows_the_page_offline_at_any_width(page, view, width, tmp_path):
    probe = tmp_path / "probe.html"
    probe.write_text('<meta charset="utf-8">' + PROBE.format(width=width, page=html.escape(page)), "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync dump-dom"
    flags += " disable-component-update" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    arguments = [*(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run(["chromium", *arguments, probe.as_uri()], capture_output=True, timeout=120)
    seen = json.loads(html.unescape(re.findall(r"<pre>(\{.*?)</pre>", shown.stdout.decode(), re.S)[-1]))
    assert (seen["overflow"], seen["requests"]) == (0, 0)
    assert seen["narrowest_curve"] > width / 2 and seen["leftmost_label"] >= 0
    assert len(seen["images"]) == 1 and seen["images"][0] > 0
    assert seen["text"].count(ODD) >= 6
    gain, error = view.summary["baselines"][0]["efficiency"], view.summary["standard_errors"]["pole_θ"]
    for words in (f"{gain:.2f}×", f"{error:.3g}", "Not reproduced: 1", "Simulated check", "Seed 7", "numpy"):
        assert words in seen["text"]
    assert seen["text"].count("If the nominal values are wrong") == 2


def test_the_page_refers_to_nothing_outside_itself(page):
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:", "#case", "#pape"}
    assert "<script" not in page and "url(" not in page


def test_the_settings_shown_give_the_same_job_without_a_folders_name(view):
    assert api.load(yaml.safe_load(view.settings())).job("rig_1").to_json() == view.job.to_json()
    settings = replace(view, job=api.example("building").job("building")).settings()
    assert "given: building_weather.csv" in settings


def test_the_papers_estimator_is_kept_apart_from_the_information(view):
    summary = view.summary | {"estimator6": {"value": 99.5, "se": 0.1, "spread": 1}}
    notes = re.findall(r"<p[ >].*?</p>", render(1, [replace(view, summary=summary)]), re.S)
    (note,) = (note for note in notes if "99.50" in note)
    assert "not the information" in note


def test_a_case_without_rival_or_finite_errors_still_has_a_page(view):
    summary = {key: value for key, value in view.summary.items() if key not in ("robustness", "evidence")}
    summary |= {"baselines": [], "log_det": None, "standard_errors": dict.fromkeys(summary["parameters"])}
    page = render(1, [replace(view, summary=summary)] * 2)
    assert "nothing to compare with" in page and "undetermined" in page


@given(st.lists(st.text("a|\\*_<&$ -", max_size=6), min_size=1, max_size=4))
def test_a_table_is_read_back_as_it_was_written(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "table.md"
    save_table([cells, cells], [path])
    assert Exhibit.read("", path).rows == [[" ".join(cell.split()) for cell in cells]] * 2


def test_an_ellipse_is_the_95_percent_contour_whatever_the_units():
    sds, correlation = np.array([1e-10, 1e9]), np.array([[1, -0.8], [-0.8, 1]])
    points = ellipse(np.zeros(2), correlation * np.outer(sds, sds)) / sds[:, None]
    assert np.sum(points * np.linalg.solve(correlation, points), axis=0) == pytest.approx(5.9915, abs=1e-4)


@pytest.mark.parametrize("spike", [0, 4321, 9999])
def test_a_long_series_is_thinned_without_losing_a_spike(spike):
    chart, values = Chart("", "", Axis(0, 10_000), Axis(0, 1)), np.eye(1, 10_000, spike)[0]
    chart.series("", np.arange(10_000.0), values)
    points = np.array(re.findall(r"(\d+),(\d+)", chart.shapes[0][1]), dtype=int)
    assert len(points) <= 1200
    assert points[points[:, 1] == 0, 0] == pytest.approx(spike * GRID / 10_000, abs=4)


def test_a_held_input_changes_at_its_own_sample():
    chart = Chart("", "", Axis(0, 4), Axis(0, 1))
    chart.series("", np.arange(5.0), np.array([1.0, 1, 1, 0]), held=True)
    assert chart.shapes[0][1] == "M0,0 1500,0 1500,2000 2000,2000"


@given(st.floats(-1e12, 1e12, allow_subnormal=False), st.just(0.0) | st.floats(1e-12, 1e12))
def test_ticks_are_distinct_and_lie_where_their_labels_say(low, width):
    axis = Axis.around([[low, low + width]])
    places, labels = zip(*axis.ticks(), strict=True)
    values = [float(label.replace("−", "-")) for label in labels]
    assert len(set(labels)) == len(labels) >= 2
    assert 100 * axis.share(values) == pytest.approx(places, abs=0.5)
