import io
import json
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import PdfPages

from oedflow import api
from oedflow.cli.main import main
from oedflow.files import read_json
from oedflow.report.style import styled
from projects import command, succeeded

CONFIG = yaml.safe_load("""
models:
  lag:
    parameters: {rate: {value: 0.5, bounds: [0, inf]}, gain: 2}
    inputs: [u]
    sample_time: 0.1
    states: {x: {rate: gain*u - rate*x}}
    outputs: {y: {mean: x, noise: 1e-2}}
  line:
    parameters: {a: 1, b: 2}
    inputs: [x]
    outputs: {y: {mean: a + b*x, noise: 0.5}}
cases:
  lag: {model: lag, samples: 30, inputs: {u: {levels: [0, 1]}}, search: {effort: 0.02}, simulations: 20}
  line: {model: line, samples: 4, inputs: {x: {range: [-1, 1]}}, next: {rule: D, runs: 2}}
""")
STEP = pd.DataFrame({"u": np.ones(30)})


def test_importing_the_package_loads_no_numerics(tmp_path):
    succeeded(command(tmp_path, sys.executable, "-c", "import sys, oedflow; assert 'numpy' not in sys.modules"))


def test_a_design_is_the_workflows_and_so_is_its_page(tmp_path):
    report = api.run(CONFIG, "--cores=1", folder=tmp_path / "new")
    for case in CONFIG["cases"]:
        result, folder = api.design(CONFIG, case, evidence=True), report.parent / case
        assert result.summary == read_json(folder / "summary.json")
        pd.testing.assert_frame_equal(result.design, pd.read_csv(folder / "design.csv"))
        section = result.page().partition("<section")[2].partition("</section>")[0]
        assert section.count("<path") > 1 and section in report.read_text(encoding="utf-8")


def test_a_failed_run_says_why_and_leaves_the_other_cases_a_page(tmp_path):
    few = CONFIG["cases"]["line"] | {"samples": 1}
    with pytest.raises(api.UserError, match="too few runs"):
        api.run(CONFIG | {"cases": {"line": CONFIG["cases"]["line"], "few": few}}, folder=tmp_path)
    page = (tmp_path / "results/report-partial.html").read_text(encoding="utf-8")
    assert 'id="case-line"' in page and "logs/ says why: few." in page
    api.run(CONFIG | {"cases": {"line": CONFIG["cases"]["line"]}}, folder=tmp_path)
    assert [path.name for path in tmp_path.glob("results/*.html")] == ["report.html"]


@pytest.mark.parametrize("name", ["score", "fit", "next"])
@pytest.mark.parametrize("case", ["lag", "line"])
def test_a_dataframe_gets_the_commands_numbers(name, case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = api.simulate(CONFIG, case, STEP if case == "lag" else pd.DataFrame({"x": [-1, 0, 0.3, 1]}))
    data.loc[1, "y"] = np.nan
    data.to_csv("data.csv", index=False)
    (tmp_path / "config.yaml").write_text(yaml.dump(CONFIG, sort_keys=False))
    arguments = [name, "config.yaml", case, "data.csv", "--json", *["--no-plot"] * (name != "score")]
    printed = json.loads(CliRunner().invoke(main, arguments).stdout)
    result = getattr(api, name)(CONFIG, case, data)
    assert all(result.summary[key] == printed[key] for key in ("parameters", "standard_errors", "log_det"))
    if name == "next":
        expected = pd.read_csv(printed["design"]) if case == "lag" else pd.DataFrame(printed["next"])
        pd.testing.assert_frame_equal(result.design, expected)
    if name != "score":
        assert result.summary["files"] == ["DataFrame"] and result.figure().axes


def test_a_mistake_in_a_dataframe_is_named_even_in_its_index():
    with pytest.raises(api.UserError, match=r"^DataFrame, row 3, column 'u'"):
        api.score(CONFIG, "lag", pd.DataFrame({"u": [1, None, 1], "note": "a"}))
    with pytest.raises(api.UserError, match=r"^DataFrame, row 3, column 'time'"):
        api.score(CONFIG, "lag", STEP.rename_axis("time")[::-1])
    with pytest.raises(api.UserError, match=r"^DataFrame, row 3, column 'x'"):
        api.score(CONFIG, "line", pd.DataFrame({"x": [1, None, 0]}))


def test_what_a_result_cannot_give_is_refused():
    with pytest.raises(api.UserError, match="no fit to plot"):
        api.design(CONFIG, "line").figure()


def test_simulated_measurements_scatter_about_the_true_response():
    data = api.simulate(CONFIG, "lag", pd.DataFrame({"u": np.ones(2000)}), true={"rate": 0.8})
    errors = (data.y - 2 / 0.8 * (1 - np.exp(-0.8 * data.time))) / 0.01
    assert abs(errors.mean()) < 4 / np.sqrt(2000) and abs(errors.std() - 1) < 4 / np.sqrt(4000)


def test_noise_repeats_only_for_the_same_seed_and_input():
    def first_reading(design, **options):
        return api.simulate(CONFIG, "lag", design, **options).y[0]

    assert first_reading(STEP) == first_reading(STEP, seed=1)
    assert len({first_reading(STEP), first_reading(STEP, seed=0), first_reading(STEP / 2)}) == 3


def test_a_mapping_may_hold_numpy_values_tuples_paths_and_none(tmp_path):
    earlier = tmp_path / "earlier.csv"
    earlier.write_text("x,y\n0.5,2\n")
    model = {
        "parameters": {"a": {"value": np.float32(1), "bounds": (0, None), "sd": None}, np.str_("b"): np.array(2)},
        "constants": pd.Series({"c": 0.25}),
        "inputs": np.array(["x"]),
        "outputs": {"y": {"mean": "a + b*x + c", "noise": np.float64(0.5), "counts": None}},
        "states": None,
    }
    case = {"model": "line", "samples": np.int64(4), "inputs": {"x": {"levels": np.linspace(-1, 1, 3), "hold": None}}}
    case |= {"previous": earlier, "search": None, "criterion": {"Ds": ("b",)}, "limits": {"y": [None, np.uint8(9)]}}
    built = {"seed": np.int32(3), "models": {"line": model}, "cases": {"line": case}, "studies": None}
    written = yaml.safe_load(f"""
    seed: 3
    models:
      line:
        parameters: {{a: {{value: 1, bounds: [0, inf]}}, b: 2}}
        constants: {{c: 0.25}}
        inputs: [x]
        outputs: {{y: {{mean: a + b*x + c, noise: 0.5}}}}
    cases:
      line: {{model: line, samples: 4, inputs: {{x: {{levels: [-1, 0, 1]}}}}, previous: {earlier},
              criterion: {{Ds: b}}, limits: {{y: [-inf, 9]}}}}
    """)
    assert api.load(built).job("line").to_json() == api.load(written).job("line").to_json()
    report = api.run(built, folder=tmp_path)
    assert read_json(report.parent / "line/summary.json") == api.design(written, "line", evidence=True).summary
    runs = pd.DataFrame({"x": [0, 1]})
    data = api.simulate(built, "line", runs, true={"a": np.float32(2), "b": None}, seed=np.int64(5))
    pd.testing.assert_frame_equal(data, api.simulate(written, "line", runs, true={"a": 2}, seed=5))


def test_none_for_a_required_value_is_refused_as_missing():
    with pytest.raises(api.UserError, match=r"cases\.line\.samples: this is required"):
        api.design(CONFIG | {"cases": {"line": CONFIG["cases"]["line"] | {"samples": None}}}, "line")


OWN_SETTINGS = {"font.size": 20, "xtick.labelsize": 25, "ytick.color": "red", "axes.grid": True, "savefig.dpi": 30}


@pytest.mark.parametrize(("name", "case"), [("fit", "lag"), ("fit", "line"), ("next", "line")])
def test_figures_neither_change_nor_follow_the_users_settings(name, case):
    def pictures(figure):
        figure.axes[0].get_yticklabels()
        shown, saved = io.BytesIO(), io.BytesIO()
        FigureCanvasAgg(figure).print_figure(shown, dpi=50, bbox_inches="tight")  # As a notebook does.
        figure.savefig(saved, format="raw")
        return hash(shown.getvalue()), hash(saved.getvalue())

    data = api.simulate(CONFIG, case, STEP if case == "lag" else pd.DataFrame({"x": [-1, 0, 0.3, 1]}))
    result = getattr(api, name)(CONFIG, case, data)
    with matplotlib.rc_context(OWN_SETTINGS):
        before = matplotlib.rcParams.copy()
        among_own_settings = pictures(result.figure())
        api.design(CONFIG, "line").page()
        assert dict.items(matplotlib.rcParams) == dict.items(before)
    with styled():
        assert pictures(result.figure()) == among_own_settings


@pytest.mark.parametrize("font_type", [3, 42])
def test_a_figure_among_the_users_pages_keeps_their_font_type(font_type, tmp_path):
    """Text that is drawn for one type and embedded as the other is garbled."""
    figure = api.fit(CONFIG, "line", pd.DataFrame({"x": [-1, 0, 1], "y": [-1, 1.2, 3]})).figure()
    with matplotlib.rc_context({"pdf.fonttype": font_type}), PdfPages(tmp_path / "pages.pdf") as pages:
        drawn_for = []
        figure.canvas.mpl_connect("draw_event", lambda _: drawn_for.append(matplotlib.rcParams["pdf.fonttype"]))
        pages.savefig(figure)
        figure.savefig(tmp_path / "alone.pdf")
    assert (drawn_for[0], drawn_for[-1]) == (font_type, 42)
