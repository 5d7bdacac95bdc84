import csv
import html

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from oedflow.report.style import COLUMN, new_figure, plain, save
from oedflow.report.tables import as_csv, as_latex, as_markdown

AWKWARD = st.text('a1<>&_%$|*`[]()\\#{}!~;,"', min_size=1, max_size=12)


@given(AWKWARD)
def test_text_stays_text_in_markdown_and_csv(text):
    rows = [["name", "value"], [text, "1"]]
    page = MarkdownIt().enable(["table", "strikethrough"]).render(as_markdown(rows))
    assert f"<td>{html.escape(text)}</td>" in page
    assert list(csv.reader(as_csv(rows).splitlines())) == rows


def test_text_stays_text_in_latex():
    table = as_latex([["a_b & 5% <$", "n"], [r"[\input{x}", "-1.0 ± 0.1"]])
    assert r"a\_b \& 5\% \textless{}\$ & n \\" in table
    assert r"{[}\textbackslash{}input\{x\} & $-$1.0 $\pm$ 0.1 \\" in table


def test_text_stays_text_in_a_figure(tmp_path):
    figure, axes = new_figure(COLUMN, 2)
    axes.set_title(plain("$a^^b$"))  # As mathematics, it would not parse.
    save(figure, [tmp_path / "figure.svg"])
    assert "$a^^b$" in (tmp_path / "figure.svg").read_text().replace("\\", "")
