"""A triangular map that takes funnels, curved ridges and skewed margins to nearly normal shapes.

Each coordinate in turn loses its regression on the earlier ones, is divided by a spread that may
depend on them, and has its margin reshaped. Unlike a mixture, the map carries a trend on beyond
the points it was fitted to, which is how the neck of a funnel gets found.
"""

from dataclasses import dataclass

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.marginal.triangular import Margin

_KNOTS = np.array([-1.0, 0.0, 1.0, -2.0, 2.0])[:, None]
CURVES = len(_KNOTS) + 2
SCALE_CURVES = 4
"""A log spread uses only the first few, so that it goes on as a straight line."""


def curves(row: Floats) -> Floats:
    """Functions of a standardised coordinate: itself, hyperbolas, and its square."""
    return np.vstack([row, np.sqrt(1 + (row - _KNOTS) ** 2), row**2])


class Table:
    """Standardised coordinates in the map's order, one a row, under a row of ones."""

    def __init__(self, coordinates: Floats) -> None:
        self.rows = np.vstack([np.ones(coordinates.shape[1]), coordinates])
        self._curves: dict[int, Floats] = {}

    def bends(self, place: int, benders: tuple[int, ...]) -> Floats:
        """What the centre of the coordinate at `place` is regressed on."""
        earlier = self.rows[: place + 1]
        return np.vstack([earlier, *(self._of(j)[1:] for j in benders)]) if benders else earlier

    def scales(self, scalers: tuple[int, ...]) -> Floats:
        """What a log spread is regressed on."""
        return np.vstack([self.rows[0], *(self._of(j)[:SCALE_CURVES] for j in scalers)])

    def _of(self, place: int) -> Floats:
        if place not in self._curves:
            self._curves[place] = curves(self.rows[place + 1])
        return self._curves[place]


@dataclass(frozen=True)
class Link:
    """How one coordinate depends on those before it: centre + spread x (shift + residual)."""

    benders: tuple[int, ...]
    scalers: tuple[int, ...]
    centre: Floats
    log_spread: Floats
    shift: Floats

    def moments(self, table: Table, place: int) -> tuple[Floats, Floats]:
        """The mean and the spread, at each point."""
        centre = self.centre @ table.bends(place, self.benders)
        if not self.scalers:
            return centre, np.exp(self.log_spread)
        scales = table.scales(self.scalers)
        spread = np.exp((self.log_spread @ scales).clip(-30, 30))
        return centre + spread * (self.shift @ scales), spread


@dataclass(frozen=True)
class Straightening:
    centre: Floats
    frame: Floats
    """(points - centre) @ frame are the standardised coordinates, in the map's order."""
    places: Ints
    """Where each goes in the result, so that a change of order does not move them."""
    links: tuple[Link, ...]
    margins: tuple[Margin, ...]

    @property
    def parents(self) -> list[int]:
        """The straightened coordinates that shape others, once for each link."""
        return [int(self.places[j]) for link in self.links for j in link.benders + link.scalers]

    def forward(self, points: Floats) -> tuple[Floats, Floats]:
        """The straightened points, and the log Jacobian of the map."""
        table, straight = Table(self.frame.T @ (points - self.centre).T), np.empty(points.T.shape)
        log_jacobian = np.full(len(points), np.linalg.slogdet(self.frame)[1])
        for place, (link, margin) in enumerate(zip(self.links, self.margins, strict=True)):
            mean, spread = link.moments(table, place)
            scores, log_slopes = margin.forward((table.rows[place + 1] - mean) / spread)
            straight[self.places[place]] = scores
            log_jacobian -= log_slopes + np.log(spread)
        return straight.T, log_jacobian

    def backward(self, straight: Floats) -> Floats:
        table = Table(np.empty(straight.T.shape))
        for place, (link, margin) in enumerate(zip(self.links, self.margins, strict=True)):
            mean, spread = link.moments(table, place)
            residuals, _ = margin.backward(straight[:, self.places[place]])
            table.rows[place + 1] = mean + spread * residuals
        return np.asarray(self.centre + table.rows[1:].T @ np.linalg.inv(self.frame))
