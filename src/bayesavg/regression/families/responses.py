"""The kinds of response, and what each means to the rest of the package."""

from dataclasses import dataclass

from bayesavg.core.checks import one_of
from bayesavg.core.errors import InputError

IDENTITY, LOGIT, PROBIT, CLOGLOG, LOG = range(5)
_LINKS = {"identity": IDENTITY, "logit": LOGIT, "probit": PROBIT, "cloglog": CLOGLOG, "log": LOG}


@dataclass(frozen=True)
class Response:
    family: str
    link: str
    outcome: str
    """How the formula reads the response."""
    title: str
    ratio: str | None = None
    """What the exponential of a coefficient is called."""
    dispersion: str | None = None

    @property
    def link_code(self) -> int:
        return _LINKS[self.link]

    @property
    def has_intercept(self) -> bool:
        return self.family != "cox"


_RESPONSES = (
    Response("gaussian", "identity", "real", "linear regression", dispersion="sigma"),
    Response("binomial", "logit", "binary", "logistic regression", "odds ratio"),
    Response("binomial", "probit", "binary", "probit regression"),
    Response("binomial", "cloglog", "binary", "complementary log-log regression", "hazard ratio"),
    Response("poisson", "log", "count", "Poisson regression", "rate ratio"),
    Response(
        "negative-binomial", "log", "count", "negative binomial regression", "rate ratio", "size"
    ),
    Response("gamma", "log", "positive", "gamma regression", "ratio of means", "shape"),
    Response("cox", "log", "survival", "Cox regression", "hazard ratio"),
)


def find_response(family: object, link: object) -> Response:
    """`link` is None for the family's usual one."""
    family = one_of("family", family, list(dict.fromkeys(each.family for each in _RESPONSES)))
    own = {each.link: each for each in _RESPONSES if each.family == family}
    if link is not None and link not in list(own):
        raise InputError(f"The {family} family's link can be {' or '.join(own)}; got {link!r}.")
    return next(iter(own.values())) if link is None else own[str(link)]
