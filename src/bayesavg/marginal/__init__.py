"""The evidence of any model. Points are rows, and estimators work in free coordinates.

A model
    `model` joins a `prior` (read into `blocks`; the user's own in `custom`, checked by
    `propriety`) to a likelihood (`calls`, `layout`, `overflow`). `transforms` frees bounded
    parameters, and `target` is the posterior that estimators see.
Approximations to a posterior
    A `proposal` is a `mixture` (`mixture_fit`) after a `straightening` (`straightening_fit`).
    `warp` and `bends` are a quicker map for posterior draws; `triangular` has the common parts.
Finding the mass
    `exploration` runs `tempering` with `moves`, then seeks lost `modes` by `climbing`.
Estimators from a model, listed in `methods`
    `auto` explores, then runs `importance`, which samples a `blend` at `quasi`-random points and
    checks it by `probing`. The others are `power_posteriors`, `nested`, `monte_carlo`, `laplace`
    and `variational`. Each returns an `estimate`.
Estimators from draws
    `from_draws` weighs what was `drawn` with the `bridge` and `averages`. There are also `chib`
    and `savage_dickey`, and the closed forms of `conjugate`.
"""
