"""What to tell the user about a fit. The wording has no counts, so that windows' notices merge."""

from typing import Any

import numpy as np

from bayesavg.core.arrays import Bools
from bayesavg.core.errors import Notice, quoted
from bayesavg.forecasts.ensemble.families import Parameters, Training

UNCONVERGED = Notice(
    "The fit stopped before the likelihood's maximum. Try a common spread, or groups.",
    "convergence",
    doubtful=True,
)


def notices_of(
    names: Any, unused: Any, data: Training, parameters: Parameters, narrow: Bools
) -> list[Notice]:
    """`names` are the members that took part."""
    weighty = parameters["weight"] > 0
    constant = np.fmax.reduce(data.forecasts, axis=1) == np.fmin.reduce(data.forecasts, axis=1)
    separating = parameters.get("least_chance", 0) > 0
    by_member = {
        "absent": (unused, "Left out, for having too few forecasts in training: {}."),
        "constant": (names[constant], "Constant in training, and so of no help: {}."),
        "separation": (
            names[separating & weighty],
            "Some members told dry from wet rows without error in part of their range. Their "
            "forecast chance of a dry row is kept from 0 and 1.",
        ),
        "narrow": (
            names[narrow & weighty],
            "A member's spread shrank to its floor, to fit a few rows. Use a common spread.",
        ),
    }
    return [
        Notice(text.format(quoted(who)), kind, kind == "narrow")
        for kind, (who, text) in by_member.items()
        if len(who)
    ]


def few_rows(rows: int, parameters: int) -> list[Notice]:
    """In simulations, 80% intervals hold about 70% at `enough` rows, and 75% at twice that."""
    if rows >= 2 * (enough := 15 + parameters):
        return []
    text = (
        f"There are {'very ' * (rows < enough)}few training rows for so many parameters, which "
        "makes forecasts too confident. Give more rows, or set the cross-validate option."
    )
    return [Notice(text, "few_rows", rows < enough)]
