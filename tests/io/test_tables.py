import contextlib
import csv
import io
import itertools
import re
from zipfile import ZipFile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from openpyxl.worksheet.formula import ArrayFormula

from models import job_of
from oedflow.errors import UserError
from oedflow.experiment.experiment import Experiment
from oedflow.io.records import as_columns, read_experiments
from oedflow.io.tables.table import write_table

CLEAN = [[0.02, 76.0], [1.125, -1097.5]]


def job_with(inputs, outputs, sample_time=None):
    states = f"sample_time: {sample_time}, states: {{x: {{rate: -x}}}}," if sample_time else ""
    laws = ", ".join(f"{name}: {{mean: a*{'*'.join(inputs)}{'*x' * bool(states)}}}" for name in outputs)
    return job_of(f"{{parameters: {{a: 1}}, inputs: {list(inputs)}, {states} outputs: {{{laws}}}}}", "{}")


def read_table(path, inputs=("conc",), outputs=("rate",), role="data", sample_time=None):
    job = job_with(inputs, outputs, sample_time)
    return next(iter(read_experiments([path], job.model, job.case, role)), None)


def read(tmp_path, content, *names, **options):
    path = tmp_path / "data.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, *names, **options)


def values(table):
    return np.hstack([table.inputs, table.outputs]).tolist()


@pytest.mark.parametrize(
    "content",
    [
        "conc,rate\n0.02,76\n1.125,-1097.5\n",
        "conc;rate\n0,02;76\n1,125;-1097,5",
        "conc;rate\n0,02;76\n1,125;-1.097,5",
        'conc,rate\n"0,02",76\n"1,125","-1097,5"',
        'conc,rate\n0.02,76\n1.125,"-1,097.5"',
        "conc\trate\r\n0.02\t76\r\n\r\n1.125\t−1 097.5\r\n\t\r\n",
        "conc,rate\r0.02,76\r1.125,-1097.5",
        "\ufeffconc,rate\n2E-2,+76\n,\n1.125,-1097.5",
        "The rate against conc\n\n CONC , Rate \n0.02, 76\n1.125, -1097.5",
        "sep=;\nid;rate;note;conc\n1;76;a, b;0,02\n2;-1097,5;;1,125",
        "# conc rate\n  0.02   76\n# a remark\n 1.125 -1097.5\n",
        "conc (mM),rate [1/s]\n0.02,76\n1.125,-1097.5",
        "conc,rate\nmM,1/s\n0.02,76\nconc,rate\n1.125,-1097.5,,",
        "conc,rate,note\n0.02,76,café\n1.125,-1097.5,x".encode("cp1252"),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert values(read(tmp_path, content)) == CLEAN


def test_workbook(tmp_path):
    book = Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (["Assay"], [], ["Rate", "conc"], [76, "0,02"], [-1097.5, 1.125]):
        sheet.append(row)
    book.save(tmp_path / "data.xlsx")
    table = read_table(tmp_path / "data.xlsx")
    assert (values(table), table.source.rows.tolist()) == (CLEAN, [4, 5])
    book.copy_worksheet(sheet)
    book.save(tmp_path / "data.xlsx")
    with pytest.raises(UserError, match="2 sheets"):
        read_table(tmp_path / "data.xlsx")


def test_missing_measurements_keep_their_rows(tmp_path):
    table = read(tmp_path, "conc,rate\n1,\n2,NA\n\n3,5\n4\n")
    assert (table.inputs.ravel().tolist(), table.source.rows.tolist(), np.isnan(table.outputs).sum()) == (
        [1, 2, 3, 4],
        [2, 3, 5, 6],
        3,
    )
    assert table.measured.tolist() == [[False], [False], [True], [False]]


def test_a_tiny_input_beside_large_ones_is_read_as_written(tmp_path):
    assert read(tmp_path, "conc,rate\n1,2\n1e-17,3", sample_time=1).inputs.ravel().tolist() == [1, 1e-17]


ROWS = [[1, 10], [2, 20], [3, 30], [4, 40]]
each_delimiter = pytest.mark.parametrize("delimiter", ",;\t| ")
each_place = pytest.mark.parametrize("place", range(3))


def with_notes(notes, place):
    rows = [["conc", "rate"], *([str(value) for value in row] for row in ROWS)]
    return [[*row[:place], note, *row[place:]] for row, note in zip(rows, ["note", *notes], strict=True)]


@each_delimiter
@each_place
def test_stray_quotes_give_all_rows_or_a_refusal_that_names_the_row(tmp_path, delimiter, place):
    for notes in itertools.product(["ok", '"', '"open', '5"', '"both"'], repeat=len(ROWS)):
        opening = [row for row, note in enumerate(notes, 2) if note in ('"', '"open')]
        text = "\n".join(map(delimiter.join, with_notes(notes, place)))
        if opening:
            with pytest.raises(UserError, match=f"row {opening[0]}: a quotation mark"):
                read(tmp_path, text)
        else:
            assert values(read(tmp_path, text)) == ROWS


@each_delimiter
@each_place
@pytest.mark.parametrize(
    "note", ["cloudy,\nthen clear; warm, dry", '\na 5" tube\n\n', "batch\n2\nof 3", "diluted\n10 times with tap water"]
)
def test_a_quoted_note_may_have_several_lines(tmp_path, delimiter, place, note):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(with_notes(["ok", note, note, "ok"], place))
    table = read(tmp_path, text.getvalue())
    assert (values(table), table.source.rows[:2].tolist()) == (ROWS, [2, 3])


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ('conc,rate,"note\n1,2,a\n3,4,"\n5,6,b', 1),
        ('conc,rate,note\n# see,"below\n1,2,5"\n3,4,b', 2),
        ('conc,rate,note\n1,2,"\n3,<5,"\n', 2),
        ('conc,note,rate\n1,",2\n3,"\n', 2),
        ('conc,rate\n1,2\n",5\n",6\n', 3),
        ('conc,who,note,rate\n1,a,b,2\n3,",",4\n', 3),
        ('"conc","rate","note"\n"1","2","a\n"3"\n', 2),
        ('"note","conc","rate"\n"a,"1","2"\n', 2),
        pytest.param('conc,rate,note\n1,2,"a\n' + "3,4,b\n" * 30_000, 2, id="long"),
    ],
)
def test_a_quote_that_hides_values_is_refused_wherever_it_stands(tmp_path, content, row):
    with pytest.raises(UserError, match=f"row {row}: a quotation mark"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "content",
    [
        '"Assay of Monday\nconc,rate,note\n0.02,76,5"\n1.125,-1097.5,',
        '"conc\n(mM)","rate\n(1/s)"\nmM,1/s\n0.02,76\n1.125,-1097.5',
        'conc,rate,note,who\n0.02,76,"fresh" enzyme\n1.125,-1097.5, "a,\nb" ,me',
        'note,conc,rate,who\n"a, b",0.02,76\n"c, 2","1.125",-1097.5',
    ],
)
def test_quotes_that_hide_nothing_are_read(tmp_path, content):
    assert values(read(tmp_path, content)) == CLEAN


def workbook(tmp_path, *rows, formula_as=None, awaits_calculation=True):
    """openpyxl saves no value with a formula. `formula_as` is the rest of its cell as another program writes it."""
    book, written, path = Workbook(), io.BytesIO(), tmp_path / "data.xlsx"
    book.calculation.fullCalcOnLoad = awaits_calculation
    for row in rows:
        book.active.append(row)
    book.save(written)
    with ZipFile(written) as source, ZipFile(path, "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode()
            target.writestr(name, re.sub("><f>.*?</c>", f"{formula_as}</c>", xml) if formula_as else xml)
    return path


@pytest.mark.parametrize(
    ("rows", "formula_as", "cell"),
    [
        ([["conc", "rate"], [1, 2], [3, "=A3*2"]], None, "B3"),
        ([["conc", "rate"], [1, 2], ["=A2+1", "=B2"]], None, "A3"),
        ([["conc", "rate"], [1, "=A2"]], ' t="str"><f>A2</f>', "B2"),
        ([["conc", "rate"], [1, "=A2"]], "><f>A2</f><v>0</v>", "B2"),
        ([["conc", "note", "rate"], [1, ArrayFormula("B2:C2", "=A2*{1,2}")]], None, "C2"),
        ([["conc", '="rate"'], [1, 2]], None, "B1"),
        ([['="conc"', '="rate"'], [1, 2]], None, "A1"),
    ],
)
def test_a_formula_without_a_saved_value_is_refused_by_its_cell(tmp_path, rows, formula_as, cell):
    path = workbook(tmp_path, *rows, formula_as=formula_as)
    for role in ("data", "either"):
        with pytest.raises(UserError, match=f"cell {cell}: its formula has no saved value. Open"):
            read_table(path, role=role)


@pytest.mark.parametrize(
    ("formula_as", "rate"),
    [("><f>A2</f><v>7</v>", 7), ("><f>A2</f><v>0</v>", 0), (' t="str"><f>""</f><v></v>', np.nan)],
)
def test_a_formula_is_read_as_its_saved_value(tmp_path, formula_as, rate):
    path = workbook(tmp_path, ["conc", "rate"], [1, "=A2"], formula_as=formula_as, awaits_calculation=False)
    np.testing.assert_array_equal(read_table(path).outputs, [[rate]])


def test_formulas_outside_the_columns_read_do_not_matter(tmp_path):
    rows = ["=TODAY()"], ["conc", "rate", "=A1"], [1, 2, "=B3/A3"], [None, None, "=C3"], ["# mean", "=AVERAGE(B3:B3)"]
    assert values(read_table(workbook(tmp_path, *rows))) == [[1, 2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("conc,rate\n1,2\n,3", "row 3, column 'conc'"),
        ("conc,rate\n,\n,3", "row 3, column 'conc'"),
        ("conc,rate\n1,high", "row 2, column 'rate': 'high'"),
        ("conc,rate\nlow,high\n1,2\nlow,high", "row 4, column 'conc'"),
        ("conc,rate\n1,1e999", "row 2, column 'rate'"),
        ("conc,rate\n1,1_000", "row 2, column 'rate'"),
        ("conc,speed\n1,2", "row 1: there is no column 'rate'"),
        ("1,2\n3,4", "no row names the columns conc, rate"),
        ("conc,rate\n1,2".encode("utf-16"), "UTF-8"),
        ("conc;rate\n1;1,234", "row 2, column 'rate': '1,234' could be 1.234 or 1234"),
        ('conc,rate\n0.5,"1,234"', "could be 1.234 or 1234"),
        ("conc;rate\n0,5;1.234", "could be 1.234 or 1234"),
        ("conc,rate\n0,02,76", "row 2: it has 3 cells"),
        ("conc,rate,rate\n1,2,3", "which column is 'rate'"),
        ("conc rate note\n1 2", "row 2: it has 2 cells"),
    ],
)
def test_refusals_name_the_place(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_unreadable_files(tmp_path):
    (tmp_path / "text.xlsx").write_text("conc,rate")
    for name, message in (("absent.csv", "No such file"), ("text.xlsx", "not an Excel"), (".", "directory")):
        with pytest.raises(UserError, match=message):
            read_table(tmp_path / name)


def test_names_that_differ_in_case_stay_apart(tmp_path):
    assert values(read(tmp_path, "T,t,Y\n300,1,5", ["t", "T"], ["y"])) == [[1, 300, 5]]
    with pytest.raises(UserError, match="no column 't'"):
        read(tmp_path, "T,y\n300,5", ["t", "T"], ["y"])


def test_one_column_with_decimal_commas(tmp_path):
    table = read(tmp_path, "conc\n0,5\n1,250", role="either")
    assert (table.inputs.ravel().tolist(), table.outputs) == ([0.5, 1.25], None)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from([None, 0.1]))
def test_designs_round_trip(tmp_path_factory, numbers, sample_time):
    path = tmp_path_factory.mktemp("design") / "design.csv"
    spec = job_with(["u"], ["y"], sample_time).model
    write_table(path, as_columns(spec, [design := Experiment.regular(spec, np.array(numbers)[:, None])]))
    found = read_table(path, ["u"], ["y"], "design", sample_time)
    assert (found.inputs.ravel().tolist(), found.times.tolist()) == (numbers, design.times.tolist())


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(",;\t "), st.text('0123456789.,;\t\n\r "e-+#NA\0²٣', max_size=30))
def test_any_text_is_read_or_refused(tmp_path_factory, delimiter, body):
    with contextlib.suppress(UserError):
        table = read(tmp_path_factory.getbasetemp(), f"conc{delimiter}rate\n{body}")
        assert table is None or (np.isfinite(table.inputs).all() and not np.isinf(table.outputs).any())
