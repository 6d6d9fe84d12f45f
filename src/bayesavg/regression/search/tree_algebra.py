"""The linear algebra of one step down or up the tree of linear models.

Column 0 is the response, and the column decided next has the highest number.

A *factor* is the square-root-free QR factor of the undecided columns, given those taken in. Row j
holds the regressions of columns 0 to j - 1 on what is left of column j, then that remainder's sum
of squares. Taking the top column in means ignoring the last row, which is free.

*Moments* describe a subtree's posterior: its mass, its variance factor, and a row for each column
j: inclusion, mean coefficient, and covariances with columns 0 to j. All but the means are weighted
sums, not yet divided by the mass. The response's "coefficient" is minus the shrinkage g/(1 + g),
and the error variance takes the place of its inclusion.

*Tallies* are running sums of weights, laid out like a factor. Row j holds the mass of the models
that lack column j, then that of the models that have both it and column 1, 2, and so on.
"""

from bayesavg.core.jit import inlined
from bayesavg.core.lanes import Lanes, Pointer

MASS, VARIANCE_FACTOR = 0, 1
INCLUSION, MEAN, COVARIANCE = 0, 1, 2
NOISE = INCLUSION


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
    mean, variance = -a[0] * moments[moment_row(0) + MEAN], moments[VARIANCE_FACTOR] / a[j]
    for i in range(1, j):
        mean -= a[i] * moments[moment_row(i) + MEAN]
    for i in range(j):
        below, slope = moments + moment_row(i), a[i]
        covariance = -slope * below[COVARIANCE + i]
        for h in range(i):
            entry = below[COVARIANCE + h]
            covariance -= a[h] * entry
            row[COVARIANCE + h] -= slope * entry
        row[COVARIANCE + i] = covariance
    for i in range(j):
        variance -= a[i] * row[COVARIANCE + i]
    row[INCLUSION], row[MEAN], row[COVARIANCE + j] = moments[MASS], mean, variance


@inlined
def pool(moments: Pointer, other: Pointer, shared: int, top: int) -> None:
    """Merge `other`, which has rows up to `shared` and is zero above, into `moments`.

    Pooling means and covariances, and not raw second moments, leaves nothing to cancel.
    """
    mass = moments[MASS] + other[MASS]
    inverse = 1.0 / (mass + 1e-300)
    own, added = moments[MASS] * inverse, other[MASS] * inverse
    between = own * other[MASS]
    moments[MASS] = mass
    moments[VARIANCE_FACTOR] += other[VARIANCE_FACTOR]
    for j in range(top + 1):
        # `other` is finished with, so its means make way for the gaps between the two.
        row, other_row = moments + moment_row(j), other + moment_row(j)
        gap, mean = row[MEAN], own * row[MEAN]
        if j <= shared:
            gap -= other_row[MEAN]
            mean += added * other_row[MEAN]
            row[INCLUSION] += other_row[INCLUSION]
        row[MEAN], other_row[MEAN] = mean, gap
        spread = between * gap
        for i in range(j + 1):
            covariance = row[COVARIANCE + i] + spread * other[moment_row(i) + MEAN]
            if j <= shared:
                covariance += other_row[COVARIANCE + i]
            row[COVARIANCE + i] = covariance


@inlined
def scale(moments: Pointer, top: int, ratio: float) -> None:
    """Multiply every model's weight."""
    moments[MASS] *= ratio
    moments[VARIANCE_FACTOR] *= ratio
    for j in range(top + 1):
        for entry in range(moment_row(j), moment_row(j + 1)):
            if entry != moment_row(j) + MEAN:
                moments[entry] *= ratio


@inlined
def tally_pairs(tallies: Pointer, moments: Pointer, top: int, bottom: int, taken: Lanes) -> None:
    """Count column `top`, in the lanes where it is taken, with each column up to `bottom`."""
    for j in range(1, bottom + 1):
        tallies[factor_row(top) + j] += taken * moments[moment_row(j) + INCLUSION]


@inlined
def join(moments: Pointer, other: Pointer, factor: Pointer, tallies: Pointer, j: int) -> None:
    """Merge the branch that leaves column j out, `other`, into the one that takes it in."""
    tallies[factor_row(j)] += other[MASS]
    tally_pairs(tallies, moments, j, j - 1, 1.0)
    extend(moments, factor, j)
    pool(moments, other, j - 1, j)
