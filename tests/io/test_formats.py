"""Workbooks, and Stata, SPSS and Parquet files."""

import datetime
import gzip
import io
import json
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayesavg as ba
from bayesavg.cli import run
from bayesavg.io import limits
from bayesavg.io.frames import as_frame

ROWS = [["y", "größe", "soil"], [1.234, 1200, "None"], [-0.25, None, "clay"], [0.1 + 0.2, 7, None]]
CLEAN = pd.DataFrame(
    {"y": [1.234, -0.25, 0.3], "größe": [1200, np.nan, 7], "soil": ["None", "clay", None]}
)


def workbook(hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def written(kind, frame, folder, **options):
    path = folder / "written"
    if kind == "xlsx":
        frame.to_excel(path.with_suffix(".xlsx"), index=False)
        return path.with_suffix(".xlsx").read_bytes()
    if kind == "spss":
        pytest.importorskip("pyreadstat").write_sav(frame, str(path), **options)
    elif kind == "parquet":
        pytest.importorskip("pyarrow")
        frame.to_parquet(path)
    else:
        frame.to_stata(path, write_index=False, version=int(kind[5:]), **options)
    return path.read_bytes()


@pytest.fixture
def read(monkeypatch):
    def from_standard_input(raw, wanted=(), **options):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(raw)))
        return as_frame("-", set(wanted), **options)

    return from_standard_input


def with_gap(value):
    return [*ROWS[:2], [-0.25, value, "clay"], ROWS[3]]


SHEETS = {
    "clean": ROWS,
    "title": [["Soil survey"], ["Year", 2020], [], *ROWS],
    "empty rows": [ROWS[0], [], ROWS[1], [" ", " "], *ROWS[2:], [], [" "]],
    "away from the corner": [["Soil survey"], [], *([None, None, *row] for row in ROWS)],
    "row names": [[name, *row] for name, row in zip([None, "1", "2", "3"], ROWS, strict=True)],
    "spaces": [[" y", "größe ", "soil"], [1.234, 1200, "None "], *ROWS[2:]],
    "numbers as text": [ROWS[0], [1.234, "1200", "None"], ["-0,25", "NA", "clay"], ROWS[3]],
    **{f"missing as {each}": with_gap(each) for each in ("NA", " ", ".", "-", "#N/A", "#DIV/0!")},
}


@pytest.mark.parametrize("wanted", [(), ("y",)])
@pytest.mark.parametrize("variant", SHEETS)
def test_sheets_give_the_clean_result(read, variant, wanted):
    frame = read(workbook(data=SHEETS[variant]), wanted)
    pd.testing.assert_frame_equal(frame, CLEAN, rtol=1e-15)


def test_a_sheets_types(read):
    day = datetime.date(2020, 1, 31)
    frame = read(
        workbook(data=[["day", "ok", 2019, "code"], [day, True, 1, 7], ["NA", None, 2, "b"]])
    )
    assert frame["day"].tolist() == [pd.Timestamp(day), pd.NaT]
    assert frame["ok"].dropna().tolist() == [True]
    assert frame["2019"].dtype == np.int64
    assert frame["code"].tolist() == ["7", "b"]


@pytest.mark.parametrize("stray", ["twelve", "<0.5", datetime.date(2020, 5, 1)])
def test_a_stray_cell_is_named(tmp_path, stray):
    rows = [[i % 7, i / 4] for i in range(20)]
    rows[4][1] = stray
    (path := tmp_path / "data.xlsx").write_bytes(workbook(data=[["y", "dose"], *rows]))
    with pytest.raises(ba.InputError, match=f"'dose' holds '{stray}.* in row 5"):
        ba.fit("y ~ dose", path)


def test_only_text_has_a_decimal_mark(read):
    raw = workbook(data=[["a", "b", "c"], ["1.234,5", "1.988", 1.988], ["2,5", "7", 7]])
    with pytest.raises(ba.InputError, match=r"could be 1\.988 or 1988"):
        read(raw)
    assert read(raw, decimal=",").iloc[0].tolist() == [1234.5, 1988, 1.988]


def test_a_merged_cell_labels_each_of_its_rows(read):
    rows = [["Survey"], ["site", "y"], ["north", 1], [None, 2], ["south", 3], [None, 4]]
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=rows)))
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("A3:A4")
    book.save(stream := io.BytesIO())
    assert read(stream.getvalue())["site"].fillna("").tolist() == ["north", "north", "south", ""]


def test_the_choice_of_sheet(read):
    other = [["a", "b"], [1, 2]]
    raw = workbook(
        ["old"], notes=[["Read me"], ["Collected in May"]], empty=[], old=other, data=ROWS
    )
    assert list(read(raw)) == list(CLEAN)
    assert list(read(raw, sheet="Old")) == ["a", "b"]
    raw = workbook(codebook=other, data=ROWS)
    assert list(read(raw, ["y"])) == list(CLEAN)
    with pytest.raises(ba.InputError, match=r"any of the sheets 'codebook', 'data'.*sheet option"):
        read(raw)
    with pytest.raises(ba.InputError, match="any of the sheets 'may', 'june'"):
        read(workbook(may=ROWS, june=ROWS), ["y"])
    with pytest.raises(ba.InputError, match="Did you mean 'data'"):
        read(raw, sheet="dat")
    with pytest.raises(ba.InputError, match="no table"):
        read(workbook(empty=[]))


@pytest.mark.parametrize("kind", ["xlsx", "stata114", "stata118", "spss", "parquet"])
def test_formats_are_known_by_their_contents(read, tmp_path, kind):
    clean = CLEAN.rename(columns={"größe": "size"})
    raw = written(kind, clean, tmp_path)
    for contents in (raw, gzip.compress(raw)):
        pd.testing.assert_frame_equal(read(contents), clean)
    for share in (0.3, 0.6):
        with pytest.raises(ba.InputError, match="cut short"):
            read(raw[: int(share * len(raw))])


@pytest.mark.parametrize("kind", ["stata114", "stata118", "spss"])
def test_value_labels(read, tmp_path, kind):
    frame = pd.DataFrame(
        {
            "size": [3, 1, 2, 1, 3, 4, 2],
            "scale": [1, 2, 3, 4, 5, 6, 7],
            "income": [10, 999, 30, 25, 40, 41, 12],
        }
    )
    labels = {
        "size": {1: "small", 2: "medium", 3: "large", 4: "large", 5: "unused"},
        "scale": {1: "never", 7: "always"},
        "income": {999: "refused"},
    }
    keyword = "variable_value_labels" if kind == "spss" else "value_labels"
    found = read(written(kind, frame, tmp_path, **{keyword: labels}))
    assert found["size"].cat.categories.tolist() == ["small", "medium", "large (3)", "large (4)"]
    assert (found["size"].cat.codes + 1).tolist() == frame["size"].tolist()
    assert found["scale"].tolist() == frame["scale"].tolist()
    with pytest.raises(ba.InputError, match="'income' holds 'refused' in row 2"):
        ba.fit("scale ~ income", found)


def test_spss_declares_missing_values(read, tmp_path):
    raw = written("spss", pd.DataFrame({"x": [1.0, 99]}), tmp_path, missing_ranges={"x": [99]})
    assert read(raw)["x"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("raw", "module", "extra"),
    [(b"PAR1\x15", "pyarrow.parquet", "parquet"), (b"$FL2@(#)", "pyreadstat", "spss")],
)
def test_a_missing_extra_is_named(read, monkeypatch, raw, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ba.InputError, match=rf'pip install "bayesavg\[{extra}\]"'):
        read(raw)


def test_limits(read, tmp_path, monkeypatch):
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=ROWS)))
    book.active["XFD1048576"].number_format = "0.0"
    book.save(stream := io.BytesIO())
    assert read(stream.getvalue()).shape == CLEAN.shape
    book.active["XFD1048576"] = "stray"
    book.save(stream := io.BytesIO())
    with pytest.raises(ba.InputError, match="1,048,576 rows and 16,384 columns"):
        read(stream.getvalue())

    monkeypatch.setattr(limits, "MAX_BYTES", 8_000)
    (path := tmp_path / "large.csv").write_text("y,x\n" + "1,2\n" * 2_000)
    with pytest.raises(ba.InputError, match="over the limit"):
        ba.read(path)
    raw = workbook(data=ROWS)
    assert len(raw) < limits.MAX_BYTES
    with pytest.raises(ba.InputError, match="over the limit"):
        read(raw)
    monkeypatch.setattr(limits, "MAX_CELLS", 8)
    with pytest.raises(ba.InputError, match="3 rows of 3 columns"):
        read(written("parquet", CLEAN, tmp_path))


def test_the_command_reads_a_named_sheet(tmp_path, capsys):
    usair, path = ba.dataset("usair"), tmp_path / "air.xlsx"
    with pd.ExcelWriter(path) as writer:
        usair[:30].to_excel(writer, sheet_name="1969", index=False)
        usair.to_excel(writer, sheet_name="1970", index=False, startrow=2)
    assert run(["fit", str(path), "SO2 ~ .", "--sheet", "1970", "--json"]) == 0
    expected = ba.fit("SO2 ~ .", usair).inclusion.to_dict()
    assert json.loads(capsys.readouterr().out)["inclusion"] == pytest.approx(expected, rel=1e-12)
