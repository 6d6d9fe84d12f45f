import pytest

import bayesavg as ba
from bayesavg import priors
from bayesavg.priors.spelling import coefficient_prior, model_prior


@pytest.mark.parametrize(
    ("read", "text", "prior"),
    [
        (coefficient_prior, "g(41)", priors.G(41)),
        (coefficient_prior, "41", priors.G(41)),
        (coefficient_prior, " Hyper-g/n ", priors.HyperGN(3)),
        (coefficient_prior, "hyper_g(a=4)", priors.HyperG(4)),
        (coefficient_prior, "cch(0.5, 200, 0)", priors.CCH(0.5, 200)),
        (coefficient_prior, "AICc", priors.AICc()),
        (model_prior, "beta-binomial", priors.BetaBinomial(1, 1)),
        (model_prior, "beta-binomial(expected_size=3)", priors.BetaBinomial(expected_size=3)),
        (model_prior, "bernoulli(0.2,0.3)", priors.Bernoulli([0.2, 0.3])),
        (model_prior, "bernoulli(bs(x, df=4)=0.3)", priors.Bernoulli({"bs(x, df=4)": 0.3})),
        (model_prior, "dilution(0.5, poisson(2))", priors.Dilution(0.5, priors.Poisson(2))),
    ],
)
def test_spellings_round_trip(read, text, prior):
    assert read(text) == read(str(prior)) == prior


@pytest.mark.parametrize(
    ("read", "given", "message"),
    [
        (coefficient_prior, "zelner-siow", "Did you mean 'zellner-siow'"),
        (coefficient_prior, "g", r"form is g\(g\)"),
        (coefficient_prior, "g(-1)", "between 0 and"),
        (coefficient_prior, "g(nan)", "must be a number"),
        (coefficient_prior, "g(n)", "'n' is not a number"),
        (coefficient_prior, "hyper-g(2)", "above 2"),
        (coefficient_prior, "bic(3)", "form is bic"),
        (coefficient_prior, priors.Uniform(), "Unknown prior 'uniform'"),
        (coefficient_prior, priors.Robust, "is a class"),
        (coefficient_prior, None, "None"),
        (model_prior, "bernoulli(1)", "always"),
        (model_prior, "bernoulli(1.5)", "between 0 and 1"),
        (model_prior, "beta-binomial(1,2,3)", "not both"),
        (model_prior, "poisson(0)", "above 0"),
    ],
)
def test_bad_priors(read, given, message):
    with pytest.raises(ba.InputError, match=message):
        read(given)
