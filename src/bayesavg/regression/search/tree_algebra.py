"""The linear algebra of one step down or up the tree of linear models.

Column 0 is the response, and the column decided next has the highest number.

A *factor* is the square-root-free QR factor of the undecided columns, given those taken in. Row j
holds the regressions of columns 0 to j - 1 on what is left of column j, then that remainder's sum
of squares. Taking the top column in means ignoring the last row, which is free.

*Moments* describe a subtree's posterior: its mass, its mean variance factor, and a row for each
column j: inclusion probability, mean coefficient, and covariances with columns 0 to j. The
response's "coefficient" is minus the shrinkage g/(1 + g).
"""

from bayesavg.core import lanes
from bayesavg.core.jit import inlined
from bayesavg.core.lanes import Lanes, Pointer

MASS, VARIANCE_FACTOR = 0, 1
INCLUSION, MEAN, COVARIANCE = 0, 1, 2


@inlined
def factor_row(j: int) -> int:
    return j * (j + 1) >> 1


@inlined
def moment_row(j: int) -> int:
    return 2 + (j * (j + 5) >> 1)


@inlined
def leave_out(source: Pointer, target: Pointer, scratch: Pointer, top: int, weight: Lanes) -> None:
    """The factor without column `top`: rotate its row, of this weight, into the rows below.

    Gentleman's (1973) Givens rotations are as stable as QR. The residual sum of squares only ever
    has terms added to it, so it keeps its digits however good the fit.
    """
    loose = source + factor_row(top)
    for j in range(top - 1, 0, -1):
        old, new = source + factor_row(j), target + factor_row(j)
        lead = loose[j]
        squares = old[j] + weight * lead * lead
        inverse = 1.0 / squares
        cosine, sine = old[j] * inverse, weight * lead * inverse
        weight = weight * cosine
        new[j] = squares
        for i in range(j):
            regression, entry = old[i], loose[i]
            new[i] = cosine * regression + sine * entry
            scratch[i] = entry - lead * regression
        loose = scratch
    target[0] = source[0] + weight * loose[0] * loose[0]


@inlined
def extend(moments: Pointer, factor: Pointer, j: int) -> None:
    """Add row j: the moments of b_j = -a . b + noise, for a = row j of the factor."""
    a, row = factor + factor_row(j), moments + moment_row(j)
    mean, variance = lanes.full(0.0), moments[VARIANCE_FACTOR] / a[j]
    for i in range(j):
        below, slope = moments + moment_row(i), a[i]
        mean -= slope * below[MEAN]
        covariance = -slope * below[COVARIANCE + i]
        for h in range(i):
            entry = below[COVARIANCE + h]
            covariance -= a[h] * entry
            row[COVARIANCE + h] -= slope * entry
        row[COVARIANCE + i] = covariance
    for i in range(j):
        variance -= a[i] * row[COVARIANCE + i]
    row[INCLUSION], row[MEAN], row[COVARIANCE + j] = 1.0, mean, variance


@inlined
def pool(moments: Pointer, other: Pointer, shared: int, top: int) -> None:
    """Merge `other`, which has rows up to `shared` and is zero above, into `moments`.

    Pooling means and covariances, and not raw second moments, leaves nothing to cancel.
    """
    mass = moments[MASS] + other[MASS]
    inverse = 1.0 / (mass + 1e-300)
    own, added = moments[MASS] * inverse, other[MASS] * inverse
    moments[MASS] = mass
    moments[VARIANCE_FACTOR] = own * moments[VARIANCE_FACTOR] + added * other[VARIANCE_FACTOR]
    for j in range(top + 1):
        # `other` is finished with, so its means make way for the gaps between the two.
        row, other_row = moments + moment_row(j), other + moment_row(j)
        gap, mean, inclusion = row[MEAN], own * row[MEAN], own * row[INCLUSION]
        if j <= shared:
            gap -= other_row[MEAN]
            mean += added * other_row[MEAN]
            inclusion += added * other_row[INCLUSION]
        row[INCLUSION], row[MEAN], other_row[MEAN] = inclusion, mean, gap
        spread = own * added * gap
        for i in range(j + 1):
            covariance = own * row[COVARIANCE + i] + spread * other[moment_row(i) + MEAN]
            if j <= shared:
                covariance += added * other_row[COVARIANCE + i]
            row[COVARIANCE + i] = covariance
