"""The families, as one type."""

from bayesavg.priors.evidence import Scorer
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.families.gaussian_workshop import CrossProducts
from bayesavg.regression.families.generalised import Generalised, NewtonFits
from bayesavg.regression.families.generalised_neighbours import Memories
from bayesavg.regression.families.least_squares import Fits
from bayesavg.regression.space import ModelSpace

Family = Gaussian | Generalised
AnyFits = Fits | NewtonFits


def workshops_for(family: Family, space: ModelSpace, scorer: Scorer) -> CrossProducts | Memories:
    """What the chains of one run share."""
    if isinstance(family, Gaussian):
        return CrossProducts(family, space, scorer)
    return Memories(family, space, scorer)
