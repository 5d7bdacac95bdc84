"""Clocks, starts, experiments and headings as people write them."""

import numpy as np
import pandas as pd
import pytest

from models import job_of, read_frame
from oedflow.errors import UserError
from oedflow.io.records import as_columns, read_experiments
from oedflow.io.tables.table import write_table

FREE = "{parameters: {k: 1}, inputs: u, states: {x: {rate: u - k*x}}, outputs: {y: {mean: x}}}"
CLOCKED = FREE.replace("inputs: u", "inputs: u, sample_time: 2")
DISCRETE = FREE.replace("rate", "next")


@pytest.fixture
def read(tmp_path):
    def experiments(text, model=FREE, case="{}", role="data"):
        (path := tmp_path / "data.csv").write_text(text, encoding="utf-8")
        job = job_of(model, case)
        return read_experiments([path], job.model, job.case, role)

    return experiments


def stamped(stamps, heading="time"):
    return f"{heading},u,y\n" + "".join(f"{stamp},1,2\n" for stamp in stamps.split("|"))


def since_start(experiment):
    return (experiment.times - experiment.start).tolist()


@pytest.mark.parametrize("heading", ["t", "Time", "Time (sec)", "time_h", "timestamp", "TIME [min]", "elapsed time"])
def test_a_usual_heading_is_the_clock(read, heading):
    (record,) = read(stamped("0|1.5|1.5|7", heading), CLOCKED)
    assert (record.times.tolist(), record.source.clock) == ([0, 1.5, 1.5, 7], f"column '{heading}'")


def test_a_name_of_the_model_is_not_the_clock(read):
    (record,) = read("t,y\n5,1\n3,2\n", CLOCKED.replace(": u", ": t"))
    assert (record.times.tolist(), record.inputs.ravel().tolist()) == ([0, 2], [5, 3])


@pytest.mark.parametrize(
    "stamps",
    [
        "23:58:30|23:59:30|00:01:30",
        "11:58:30 PM|11:59:30 PM|12:01:30 AM",
        "9:59|10:00|10:02",
        "0:00.0|1:00.0|3:00.0",
        "2026-12-31 23:58:30|2026-12-31 23:59:30|2027-01-01T00:01:30",
        "2026-03-29T01:59:00+01:00|2026-03-29T03:00:00+02:00|2026-03-29T03:02:00+02:00",
        "31.12.2026 23:58|31.12.2026 23:59|01.01.2027 00:01",
        "12/31/26 23:58|12/31/26 23:59|01/01/27 00:01",
        "03/04/2026 10:00|03/04/2026 10:01|03/04/2026 10:03",
        "1800000000|1800000060|1800000180",
    ],
)
def test_clock_times_and_dates_are_seconds_from_the_first_row(read, stamps):
    assert since_start(read(stamped(stamps))[0]) == [0, 60, 180]


def test_a_date_may_stand_in_a_column_of_its_own(read):
    assert since_start(read("Date,Time,u,y\n2027-01-30,12:00:00,1,2\n2027-02-01,12:00:05,1,2")[0]) == [0, 172_805]


@pytest.mark.parametrize(
    ("stamps", "model", "case", "expected"),
    [
        ("3|5|9", FREE, "{}", [3, 5, 9]),
        ("3|5|9", FREE, "{start: first}", [0, 2, 6]),
        ("3|5|9", CLOCKED, "{start: 1}", [2, 4, 8]),
        ("100|102|106", CLOCKED, "{}", [0, 2, 6]),
        ("-4|-2|2", FREE, "{}", [0, 2, 6]),
        ("10:00:30|10:01:00", FREE, "{start: '10:00:00'}", [30, 60]),
        ("2027-01-02|2027-01-03", FREE, "{start: 2027-01-01 23:00}", [3600, 90_000]),
        ("9|3|4", CLOCKED, "{columns: {time: none}}", [0, 2, 4]),
        ("0|0.33|0.67|1", CLOCKED.replace("time: 2", "time: 1/3"), "{}", [0, 1 / 3, 2 / 3, 1]),
        ("0|2.003|4.006", CLOCKED, "{}", [0, 2.003, 4.006]),
        ("10|20|20|50|60", DISCRETE, "{}", [0, 1, 1, 4, 5]),
    ],
)
def test_the_start_and_the_times(read, stamps, model, case, expected):
    assert since_start(read(stamped(stamps), model, case)[0]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "model", "message"),
    [
        (stamped("0|2|1"), FREE, "row 4, .* runs backwards. Sort the rows, or name the runs"),
        (stamped("2|4|6"), CLOCKED, "'start: 0', or 'start: first'"),
        (stamped("2010|2015|2020"), FREE, "'start: 0', or 'start: first'"),
        (stamped("46370.25|46370.5"), FREE, "'start: 0', or 'start: first'"),
        *(
            (f"experiment,time,u,y\n{one},0,1,2\n{other},1,1,2", FREE, "row 3, .* may be one experiment")
            for one, other in (("Mon", "mon"), ("Mon", "Mon."), ("run 1", "run1"), ("1", "1.0"))
        ),
        (stamped("0|120|240", "t"), CLOCKED, "ambiguous: it steps by 120, .* 'columns: {time: none}'"),
        (stamped("0|1|2", "t"), CLOCKED, "ambiguous"),
        (stamped("0|1|2.5|3.5"), DISCRETE, "row 4, .* discrete time"),
        (stamped("01/02/2027|02/02/2027"), FREE, "the day or the month could come first"),
        (stamped("10:00|noon"), FREE, "row 3, .* 'noon' is not a clock time"),
        (stamped("0||2"), FREE, "row 3, column 'time'"),
        ("u,y\n1,2", FREE, "no clock"),
        ("t,timestamp,u,y\n0,0,1,2", FREE, "unclear which column is 'time'"),
        ("experiment,time,u,y\n" + "".join(f"{t // 3},{t},1,2\n" for t in range(6)), FREE, "runs on from each"),
        ("experiment,time,u,y\n,0,1,2\na,1,1,2", FREE, "row 2, .* names no experiment"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_remedy(read, text, model, message):
    with pytest.raises(UserError, match=message):
        read(text, model)


def test_experiments_may_be_interleaved_and_a_label_carries_down(read):
    text = "Batch,Zeit,Pumpe,y,note\nA,0,1,2,\n,1,1,3,\n07,0,0,4,x\nA,2,1,5,"
    first, second = read(text, case="{columns: {experiment: Batch, time: Zeit, u: Pumpe}}")
    assert (first.outputs.ravel().tolist(), first.source.rows.tolist()) == ([2, 3, 5], [2, 3, 5])
    assert (second.source.label, second.source.ignored) == ("07", ("note",))


def test_columns_that_could_change_nothing_are_ignored_whatever_they_hold(read):
    line = "{parameters: {k: 1}, inputs: u, outputs: {y: {mean: k*u}}}"
    (runs,) = read("experiment,measure,u,y\n,OD600,1,2\nMon,OD600,2,3\nmon,,3,4", line)
    assert (len(runs), runs.source.ignored) == (3, ("experiment", "measure"))
    assert read("time,measure,u,y\n0,OD600,1,2", role="either")[0].measured.all()


def test_a_label_is_the_same_in_any_unicode_form(read):
    assert len(read("experiment,time,u,y\nR\u00e9a 1,0,1,2\nRe\u0301a\u00a0\uff11,1,1,2")) == 1


def test_a_design_with_measure_levels_and_doses_reads_back(read, tmp_path):
    model = """{parameters: {k: 1}, inputs: {pill: {dose: x}, diet: {levels: [fed, fasted]}},
        states: {x: {rate: -k*x*(1 + fed)}}, outputs: {y: {mean: x}, z: {mean: x^2}}}"""
    plans = read("experiment,time,pill,diet,measure\n=a,0,5,Fasted,\n=a,1,,fed,y z\nb,2,1,fed,z", model, role="design")
    columns = as_columns(spec := job_of(model, "{}").model, plans)
    assert [columns[name] for name in ("pill", "diet", "measure")] == [
        [5, 0, 1],
        ["fasted", "fed", "fed"],
        ["", "y z", "z"],
    ]
    write_table(path := tmp_path / "design.csv", columns)
    assert as_columns(spec, read(path.read_text(), model, role="design")) == columns
    with pytest.raises(UserError, match=r"'fedd' is not one of its levels. Did you mean 'fed'"):
        read("time,pill,diet\n0,5,fedd", model, role="design")


def test_tables_past_the_limits_are_refused(read):
    with pytest.raises(UserError, match="up to 1,000,000 rows"):
        read("time,u,y\n" + "no,numbers,here\n" * 1_000_002)
    job, count = job_of(FREE, "{}"), 10_001
    many = pd.DataFrame({"experiment": np.arange(count), "time": 0, "u": 0, "y": 0})
    with pytest.raises(UserError, match="up to 10,000 experiments"):
        read_experiments([many], job.model, job.case, "data")
    assert len(read_experiments([many[1:]], job.model, job.case, "data")) == count - 1


def test_too_many_experiments_are_refused_before_the_rows_are_read(read):
    header, rows = "experiment,time,u,y\n", "".join(f"e{k},0,0,0\n" * 2 for k in range(10_000))
    with pytest.raises(UserError, match="up to 10,000 experiments"):
        read(f"{header}{rows}last,0,0,0,too,many,cells")
    with pytest.raises(UserError, match="it has 7 cells"):  # None of the other lines names an experiment.
        read(f"{header}(id),(s),(V),(V)\n{rows}{header}# A note\n,1,0,0\ne0 ,2,0,0,too,many,cells")


def test_a_missing_column_is_called_by_the_heading_that_the_case_gives():
    job = job_of("{parameters: {a: 1}, inputs: [x], outputs: {y: {mean: a*x}}}", "{columns: {y: Rate}}")
    with pytest.raises(UserError, match="no column 'Rate', which the case's 'columns' gives for 'y', among x, Speed"):
        read_frame(job, {"x": [1], "Speed": [2]})
