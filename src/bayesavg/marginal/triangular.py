"""The parts that the two triangular maps share.

`warp` serves a bridge, which has draws from the whole posterior: it is quick, sparing of terms, and
stops its trends where the draws stop. `straightening` serves a search, whose weighted points fall
short of the posterior: it carries trends on, and looks for ones that follow no axis.
"""

from dataclasses import dataclass

import numpy as np

from bayesavg.core.arrays import Floats


@dataclass(frozen=True, slots=True)
class Margin:
    """An increasing map between residuals and normal scores, linear between its knots.

    The end pieces go on for ever. Both ways give the log of the residual's slope in the score.
    """

    residuals: Floats
    scores: Floats
    """Evenly spaced."""

    def forward(self, residuals: Floats) -> tuple[Floats, Floats]:
        piece, slopes = np.searchsorted(self.residuals[1:-1], residuals), self._slopes
        scores = self.scores[piece] + (residuals - self.residuals[piece]) / slopes[piece]
        return scores, np.log(slopes)[piece]

    def backward(self, scores: Floats) -> tuple[Floats, Floats]:
        steps, slopes = (scores - self.scores[0]) / (self.scores[1] - self.scores[0]), self._slopes
        piece = np.fmin(np.fmax(steps, 0), len(slopes) - 1).astype(int)
        residuals = self.residuals[piece] + slopes[piece] * (scores - self.scores[piece])
        return residuals, np.log(slopes)[piece]

    @property
    def _slopes(self) -> Floats:
        return (self.residuals[1:] - self.residuals[:-1]) / float(self.scores[1] - self.scores[0])


def log_size(noise: Floats) -> Floats:
    """log |noise|, softened at zero, and about zero on average for standard normal noise."""
    return np.asarray(np.log(np.abs(noise) + 0.1) + 0.38)


def solve(gram: Floats, right: Floats) -> Floats:
    """With a trace of ridge, since a parameter with two clusters is collinear with its square."""
    ridge = np.diag(1e-13 * gram.diagonal() + 1e-100)
    return np.linalg.solve(gram + ridge, right).astype(float, copy=False)
