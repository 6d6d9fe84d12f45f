import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bayesavg.core.errors import InputError
from bayesavg.io.datasets import DATASETS, dataset
from bayesavg.io.frames import as_frame, frame_from_arrays


def test_datasets():
    shapes = {
        "usair": (41, 7),
        "mortality": (60, 16),
        "uscrime": (47, 16),
        "fls_growth": (72, 42),
        "galaxy": (82, 1),
    }
    assert {name: dataset(name).select_dtypes("number").shape for name in DATASETS} == shapes
    assert dataset("usair").loc["Albany", "SO2"] == 46
    assert dataset("fls_growth").index.name == "country"
    with pytest.raises(InputError, match="Did you mean 'usair'"):
        dataset("USair")


def test_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(as_frame("usair")) == 41
    (tmp_path / "usair").write_text("y,x\n1,2\n")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"y;x\n1;2\n")))
    for source in ("usair", tmp_path / "usair", "-"):
        assert as_frame(source).to_dict("list") == {"y": [1], "x": [2]}
    with pytest.raises(InputError, match="no file 'absent'"):
        as_frame("absent")
    with pytest.raises(InputError, match="Cannot read"):
        as_frame(tmp_path)


def test_labels_become_text_on_a_copy():
    original = pd.DataFrame([[1, 2]])
    assert as_frame(original).columns.tolist() == ["0", "1"]
    assert original.columns.tolist() == [0, 1]


def test_mappings():
    assert as_frame({"a": 1, "g": "u"}).to_dict("list") == {"a": [1], "g": ["u"]}
    assert as_frame({"a": [1, 2], "g": "u"}).to_dict("list") == {"a": [1, 2], "g": ["u", "u"]}
    with pytest.raises(InputError, match="'a' has 2, 'b' has 1"):
        as_frame({"a": [1, 2], "b": [1]})
    with pytest.raises(InputError, match="got int"):
        as_frame(3)


@pytest.mark.parametrize("kind", [pl.DataFrame, pl.LazyFrame])
def test_polars(kind):
    size = pl.Series(["large", None, "small"], dtype=pl.Enum(["small", "large"]))
    frame = as_frame(
        kind({"n": [1, None, 3], "b": [True, None, False], "t": ["u", None, "v"], "size": size})
    )
    assert frame.isna().all(axis=1).tolist() == [False, True, False]
    assert frame.iloc[2].tolist() == [3, False, "v", "small"]
    assert frame["size"].cat.categories.tolist() == ["small", "large"]


def test_arrays():
    frame, name = frame_from_arrays(np.array([[1, 2], [3, 4]]), [[5], [6]])
    assert (frame.to_dict("list"), name) == ({"x1": [1, 3], "x2": [2, 4], "y": [5, 6]}, "y")
    assert frame_from_arrays([1, 2])[0].to_dict("list") == {"x1": [1, 2]}
    frame, name = frame_from_arrays(pl.DataFrame({"y": [1, 2]}), np.array([3, 4]))
    assert (frame.to_dict("list"), name) == ({"y": [1, 2], "y_": [3, 4]}, "y_")
    frame, name = frame_from_arrays([1, 2], pd.Series([3, 4], index=[9, 8], name="gain"))
    assert (frame.loc[8].tolist(), name) == ([2, 4], "gain")
    masked = np.ma.masked_equal([1.0, -99], -99)
    assert frame_from_arrays(masked, masked)[0].iloc[1].isna().all()


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((3, 2)), [1, 2], "3 rows, but y has 2"),
        (np.ones((2, 2, 2)), [1, 2], "1 or 2 dimensions"),
        (np.ones((2, 2)), np.ones((2, 2)), "one value for each row"),
        (pd.DataFrame({"a": [1, 2]}), pd.Series([1, 2], index=[1, 0]), "different indexes"),
        (pd.DataFrame({"y": [1, 2]}), pd.Series([1, 2], name="y"), "contains the response"),
    ],
)
def test_bad_arrays(x, y, message):
    with pytest.raises(InputError, match=message):
        frame_from_arrays(x, y)
