import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from oedflow.config.tables import read_table, write_design
from oedflow.errors import UserError

CLEAN = [[0.02, 76.0], [1.125, -1097.5]]


def read(tmp_path, content, inputs=("conc",), outputs=("rate",), **options):
    path = tmp_path / "data.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, inputs, outputs, **options)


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
    table = read_table(tmp_path / "data.xlsx", ["conc"], ["rate"])
    assert (values(table), table.rows.tolist()) == (CLEAN, [4, 5])
    book.copy_worksheet(sheet)
    book.save(tmp_path / "data.xlsx")
    with pytest.raises(UserError, match="2 sheets"):
        read_table(tmp_path / "data.xlsx", ["conc"], ["rate"])


def test_missing_measurements_keep_their_rows(tmp_path):
    table = read(tmp_path, "conc,rate\n1,\n2,NA\n\n3,5\n4\n")
    assert (table.inputs.ravel().tolist(), table.rows.tolist(), table.missing) == ([1, 2, 3, 4], [2, 3, 5, 6], 3)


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
            read_table(tmp_path / name, ["conc"], ["rate"])


def test_names_that_differ_in_case_stay_apart(tmp_path):
    assert values(read(tmp_path, "T,t,Y\n300,1,5", ["t", "T"], ["y"])) == [[1, 300, 5]]
    with pytest.raises(UserError, match="no column 't'"):
        read(tmp_path, "T,y\n300,5", ["t", "T"], ["y"])


def test_one_column_with_decimal_commas(tmp_path):
    table = read(tmp_path, "conc\n0,5\n1,250", outputs_optional=True)
    assert (table.inputs.ravel().tolist(), table.missing) == ([0.5, 1.25], 2)


def test_time_must_step_by_the_sample_time(tmp_path):
    assert len(read(tmp_path, "time,conc,rate\n5,1,\n5.33,1,2\n5.67,1,3", sample_time=1 / 3).rows) == 3
    with pytest.raises(UserError, match="row 4, column 'time'"):
        read(tmp_path, "time,conc,rate\n0,1,1\n2,1,2\n6,1,3", sample_time=2)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from([None, 0.1]))
def test_designs_round_trip(tmp_path_factory, numbers, sample_time):
    path = tmp_path_factory.mktemp("design") / "design.csv"
    write_design(path, ["u"], np.array(numbers)[:, None], sample_time)
    dust = 1e-13 * max(map(abs, numbers)) if sample_time else 0
    expected = [0.0 if abs(number) < dust else number for number in numbers]
    assert read_table(path, ["u"], sample_time=sample_time).inputs.ravel().tolist() == expected


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(",;\t "), st.text('0123456789.,;\t\n\r "e-+#NA\0²٣', max_size=30))
def test_any_text_is_read_or_refused(tmp_path_factory, delimiter, body):
    with contextlib.suppress(UserError):
        table = read(tmp_path_factory.getbasetemp(), f"conc{delimiter}rate\n{body}")
        assert np.isfinite(table.inputs).all()
        assert not np.isinf(table.outputs).any()
