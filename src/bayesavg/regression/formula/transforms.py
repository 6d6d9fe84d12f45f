"""The transforms that are fitted to the data.

Each takes `state`, a dictionary of plain data that it fills on first use and obeys afterwards.
Rows that come in chunks are first shown to `condense`, whose result then stands in for them all.
Each raises ValueError for a bad argument; the caller adds which expression it was in.
"""

from typing import Any

import numpy as np

from bayesavg.core.arrays import Floats

type State = dict[str, Any]

MAX_DEGREE = 25
MAX_SPLINE_COLUMNS = 200


def center(state: State, x: Floats) -> Floats:
    return scale(state, x, scale=False)


def scale(
    state: State, x: Floats, center: bool | float = True, scale: bool | float = True
) -> Floats:
    """As in R: each of `center` and `scale` is a switch, or the number to use."""
    if "center" not in state:
        points, counts = state.pop("condensed", None) or (x, np.ones(len(x)))
        state["center"] = float(np.average(points, weights=counts) if center is True else center)
        spread = np.sqrt(np.sum(counts * (points - state["center"]) ** 2) / (counts.sum() - 1))
        state["scale"] = 1.0 if scale is False else float(spread if scale is True else scale)
        if scale is True and center is True and points.min() == points.max():
            raise ValueError("the values are constant, so they cannot be scaled")
    scaled: Floats = (x - state["center"]) / state["scale"]
    return scaled


def poly(state: State, x: Floats, degree: float = 1, raw: bool = False) -> Floats:
    from formulaic.transforms import poly as basis  # type: ignore[import-untyped]

    degree = whole_number("the degree", degree, 1, MAX_DEGREE)
    if not isinstance(raw, bool):
        raise ValueError("raw must be TRUE or FALSE")
    if (condensed := state.pop("condensed", None)) and not raw:
        _require_distinct(condensed[0], degree + 1)
        state.update(_recurrence(condensed[0], condensed[1], degree))
    if not state and not raw:
        _require_distinct(x, degree + 1)
    return np.array(basis(x, degree=degree, raw=raw, _state=state))


def bs(
    state: State,
    x: Floats,
    df: float | None = None,
    knots: float | tuple[float, ...] | None = None,
    degree: float = 3,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "raise",
) -> Floats:
    from formulaic.transforms import basis_spline

    degree = whole_number("the degree", degree, 1, MAX_DEGREE)
    if extrapolation not in ("raise", "extend", "clip"):
        raise ValueError("extrapolation must be 'raise', 'extend' or 'clip'")
    options = _spline_options(state, x, df, degree, knots, lower_bound, upper_bound)
    low = state.get("lower_bound", options["lower_bound"])
    high = state.get("upper_bound", options["upper_bound"])
    if extrapolation == "raise" and (outside := x[(x < low) | (x > high)]).size:
        raise ValueError(
            f"{outside[0]:g} is outside the spline's range, {low:g} to {high:g}. "
            "To go beyond it, fit with extrapolation='extend' or 'clip' in bs()"
        )
    return _matrix(basis_spline(x, degree=degree, extrapolation=extrapolation, **options))


def cr(
    state: State,
    x: Floats,
    df: float | None = None,
    knots: float | tuple[float, ...] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: str = "center",
) -> Floats:
    """Always centred: the free basis sums to one, which is the intercept over again."""
    from formulaic.transforms import natural_cubic_spline

    if constraints != "center":
        raise ValueError("constraints must be 'center'")
    options = _spline_options(state, x, df, 2, knots, lower_bound, upper_bound)
    return _matrix(natural_cubic_spline(x, constraints="center", **options))


def condense(state: State, x: Floats, degree: int) -> None:
    """Add `x` to a few weighted points that have all the rows' moments, up to twice `degree`.

    They are a Gauss quadrature rule, by Lanczos' method (Golub and Welsch 1969).
    """
    earlier, weights = state.get("condensed", (x[:0], x[:0]))
    points, which = np.unique(np.append(earlier, x), return_inverse=True)
    counts = np.bincount(which, np.append(weights, np.ones(len(x))))
    if len(points) > degree + 1:
        mean, total = np.average(points, weights=counts), counts.sum()
        basis = np.sqrt(counts / total)[None]
        for _ in range(degree):
            new = (points - mean) * basis[-1]
            for _ in range(2):  # The second time removes what rounding left.
                new -= basis @ new @ basis
                new /= np.linalg.norm(new)
            basis = np.vstack([basis, new])
        nodes, vectors = np.linalg.eigh(basis * (points - mean) @ basis.T)
        points, counts = mean + nodes, total * vectors[0] ** 2
    state["condensed"] = points, counts


def _recurrence(points: Floats, counts: Floats, degree: int) -> State:
    """The monic orthogonal polynomials' coefficients, as formulaic keeps them."""
    alpha: dict[int, float] = {}
    norms: dict[int, float] = {}
    before, last = np.zeros(len(points)), np.ones(len(points))
    for k in range(degree + 1):
        norms[k] = float(counts @ last**2)
        alpha[k] = float(counts * points @ last**2) / norms[k]
        before, last = last, (points - alpha[k]) * last - norms[k] / norms.get(k - 1, 1) * before
    return {"alpha": alpha, "norms2": norms}


def whole_number(what: str, value: object, least: int, most: int) -> int:
    if not (isinstance(value, int | float) and least <= value <= most and value == int(value)):
        raise ValueError(f"{what} must be a whole number from {least} to {most:,}")
    return int(value)


def _spline_options(
    state: State,
    x: Floats,
    df: float | None,
    least_df: int,
    knots: float | tuple[float, ...] | None,
    low: float | None,
    high: float | None,
) -> dict[str, Any]:
    df = None if df is None else whole_number("df", df, least_df, MAX_SPLINE_COLUMNS)
    inner = None if knots is None else sorted(np.atleast_1d(knots).astype(float).tolist())
    if not state:
        _require_distinct(x, (df or least_df) + 1)
        low = float(x.min() if low is None else low)
        high = float(x.max() if high is None else high)
        if inner and not (low < inner[0] and inner[-1] < high):
            raise ValueError(f"the knots must lie between {low:g} and {high:g}")
        whole_number("the number of knots", len(inner or ()), 0, MAX_SPLINE_COLUMNS)
    return {"df": df, "knots": inner, "lower_bound": low, "upper_bound": high, "_state": state}


def _require_distinct(x: Floats, needed: int) -> None:
    if (found := len(np.unique(x))) < needed:
        raise ValueError(f"it needs {needed} distinct values, and the rows used have {found}")


def _matrix(basis: Any) -> Floats:
    return np.column_stack(list(basis.values()))
