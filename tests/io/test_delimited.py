import gzip
import io

import numpy as np
import pandas as pd
import pytest

from bayesavg.core.errors import InputError
from bayesavg.io import formats, limits

CLEAN = "y,größe,soil\n1.5,1200,None\n-0.25,,clay\n3.125,7,none\n"
EXPECTED = pd.DataFrame(
    {"y": [1.5, -0.25, 3.125], "größe": [1200, np.nan, 7], "soil": ["None", "clay", "none"]}
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(contents, wanted=(), **options):
    raw = contents.encode() if isinstance(contents, str) else contents
    return formats.read_table(
        io.BytesIO(raw),
        "data.csv",
        set(wanted),
        formats.Options.of(**formats.Options()._asdict() | options),
    )


def prefixed(*prefixes):
    return "".join(map(str.__add__, prefixes, CLEAN.splitlines(keepends=True), strict=False))


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "quoted decimal commas": 'y,größe,soil\n"1,5",1200,None\n"-0,25",,clay\n"3,125",7,none\n',
    "grouped": CLEAN.replace("1200", '"1,200.0"'),
    "grouped by spaces": GERMAN.replace("1200", "1\u00a0200"),
    "bom": CLEAN.encode("utf-8-sig"),
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Soil survey, 2020\n\n" + CLEAN,
    "padded title": "Soil survey;;\n;;\n" + GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("clay\n", "clay\n\n,,\n") + ",,\n",
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "accents apart": CLEAN.replace("ö", "o\u0308"),
    "invisible characters": CLEAN.replace("clay", "\u200bclay\0").replace("soil", "soil\u00a0"),
    "notes as wide as a row with gaps": "Survey\nYear,2020\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row names": prefixed('"",', '"1",', '"2",', '"3",'),
    "short header": prefixed("", '"1",', '"2",', '"3",'),
    "empty first column": prefixed(*",,,,"),
    **{f"missing as {m}": CLEAN.replace(",,", f",{m},") for m in ("NA", "NA ", "#N/A", ".", "-")},
}


@pytest.mark.parametrize("wanted", [(), ("y",)])
@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_result(variant, wanted):
    pd.testing.assert_frame_equal(read(VARIANTS[variant], wanted), EXPECTED)


def test_wanted_names_find_the_header_below_a_full_row():
    pd.testing.assert_frame_equal(read("Result,Size,Site\n" + CLEAN, ["y"]), EXPECTED)


def test_a_value_equal_to_a_wanted_name_is_not_the_header():
    frame = read(",y,g\nfirst,y,n\nsecond,n,y\n", ["y"])
    assert frame.to_dict() == {
        "y": {"first": "y", "second": "n"},
        "g": {"first": "n", "second": "y"},
    }


@pytest.mark.parametrize("wanted", [(), ("x",)])
def test_one_column(wanted):
    np.testing.assert_array_equal(read("x\n1,5\nNA\n2,25\n", wanted).x, [1.5, np.nan, 2.25])


def test_text_is_kept():
    frame = read("a,a,sign,dose\n1,2,+,None\n3,4,-,5\n")
    assert frame.columns.tolist() == ["a", "a", "sign", "dose"]
    assert frame["sign"].tolist() == ["+", "-"]
    assert frame["dose"].tolist() == ["None", "5"]


@pytest.mark.parametrize(
    ("contents", "point", "comma"),
    [
        ('y,x\n1,"1,234"\n2,5\n', 1234, 1.234),
        ("y;x\n1;1,234\n2;5\n", 1234, 1.234),
        ("y\tx\n1\t1,234\n2\t5\n", 1234, 1.234),
        ("y;x\n1;1.234\n2;5\n", 1.234, 1234),
    ],
)
def test_an_ambiguous_number_needs_the_decimal_option(contents, point, comma):
    with pytest.raises(InputError, match=r"could be 1\.234 or 1234.*decimal"):
        read(contents)
    assert read(contents, decimal=".").x.tolist() == [point, 5]
    assert read(contents, decimal=",").x.tolist() == [comma, 5]


def test_options():
    assert read("y x\n1  2\n", sep="space").to_dict("list") == {"y": [1], "x": [2]}
    assert read("y,цена\n1,2\n".encode("cp1251"), encoding="cp1251").columns[1] == "цена"


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        ("", {}, "no table"),
        ("1,2\n3,4\n", {}, "no column names"),
        ("y,x\n1,2\n3,4,5\n6,7\n", {}, "line 3 has more cells"),
        ("y,x\n" + "1,2\n" * 300 + "3,4,5\n", {}, "line 302 has more cells"),
        ("y,x\n4,2,5\n3,4,5\n", {}, "line 2 has more cells"),
        ("y,x\n1,5,2,5\n3,5,4,5\n", {}, "line 2 has more cells"),
        ("y,,x\n1,2,3\n", {}, "column 2 holds values"),
        ('y,x\n1,"2\n3,4\n', {}, "never closed"),
        (b"PK\x03\x04", {}, "not a whole workbook"),
        (gzip.compress(b"X\n\0\0\0\3"), {}, "an R file"),
        ("<html><table>", {}, "HTML"),
        (bytes(range(256)), {}, "text"),
        (gzip.compress(b"y,x\n1,2\n")[:-9], {}, "damaged"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "not utf-8"),
        (CLEAN, {"encoding": "klingon"}, "no encoding"),
        (CLEAN, {"sep": "::"}, "one character"),
        (CLEAN, {"decimal": ";"}, "decimal must be"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_bad_files(contents, options, message):
    with pytest.raises(InputError, match=message):
        read(contents, **options)


def test_size_limit_applies_after_decompression(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        read(gzip.compress(b"y,x\n" + b"1,2\n" * 1000))


def test_a_very_long_cell():
    assert read(f"note;y\n{'word ' * 40_000};1,5\n").y.tolist() == [1.5]


def test_a_long_column_of_names_is_tidied_too():
    frame = read("y,id\n" + "".join(f"1,n{i}\n" for i in range(600)) + "2,\n3,last \n")
    assert frame.id[-3:].fillna("").tolist() == ["n599", "", "last"]


def test_untidy_cells_far_down_a_file():
    frame = read("y,g\n" + "1.5,u\n" * 300 + " 2.5 , u \n NA , NA \n")
    np.testing.assert_array_equal(frame.y[-2:], [2.5, np.nan])
    assert frame.g.value_counts().to_dict() == {"u": 301}


def test_a_column_has_one_type_throughout_a_long_file():
    frame = read("y;code\n" + "1,5;07\n" * 700_000 + "- ;other\n")
    assert frame.code.unique().tolist() == ["07", "other"]
    np.testing.assert_array_equal(frame.y.unique(), [1.5, np.nan])


def test_a_row_of_totals_is_refused():
    rows = "site,year,y,x\na,2001,1.5,1\nb,2002,2.25,0\nc,2003,2,0\nd,2004,1,0\n"
    with pytest.raises(InputError, match="totals of the rows above"):
        read(rows + "Total,,6.75,1\n")
    assert len(read(rows + "e,2005,6.75,1\n")) == 5
    assert len(read("dose\n1\n1\n2\n4\n8\n")) == 5
