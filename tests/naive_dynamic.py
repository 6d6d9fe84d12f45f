"""A slow, obvious twin of dynamic model averaging, and a series to run it on."""

import itertools

import numpy as np
import pandas as pd
from scipy import stats


def simulate(rows=60, predictors=3, seed=0):
    """y follows a in the first half, and b in the second."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        rng.normal(size=(rows, predictors)), columns=[*"abcdefghijklmn"[:predictors]]
    )
    signal = np.where(np.arange(rows) < rows // 2, data["a"], data["b"])
    return data.assign(y=1 + 2 * signal + 0.5 * rng.normal(size=rows))


def all_subsets(count):
    return [np.array([True, *bits]) for bits in itertools.product([False, True], repeat=count)]


def one_model(x, y, rule, lam, kappa, prior, noise, horizon):
    """Each row's forecast (location, scale, df), one-step log density, mean and variances."""
    theta, cov, found = np.zeros(x.shape[1]), prior * np.eye(x.shape[1]), []
    count = {"conjugate": 3, "edma": 2}.get(rule, 0)
    if rule == "edma":
        theta = x[0] * y[0] / (x[0] @ x[0])
        noise = (y[0] ** 2 + y[0] ** 2 / (prior * x[0] @ x[0])) / 2
    ahead = np.full((len(y) + horizon, 3), np.nan)
    last = squares = jumps = 0
    for t in range(len(y)):
        fit, df = 0.0, {"conjugate": kappa * count, "edma": kappa * count + 1}.get(rule, np.inf)
        if rule == "edma" and t == 0:
            found.append((fit, theta * np.nan, theta * np.nan))
            continue
        if (target := t + horizon - 1) < len(y):
            spread = x[target] @ cov @ x[target] / lam**horizon
            seen = max(np.isfinite(y[:t] + x[:t].sum(axis=1)).sum(), 8)
            youth = 0.99**seen / seen
            excess = (4 * (squares + 1) / (jumps + 2 / horizon) - 2) * (1 + 8 * horizon * youth)
            m = 1 if rule == "known" else np.clip(1 + excess, 1, 2 * horizon - 1)
            square_scale = (noise + (2 * m - 1) * spread) * (1 + 3 * (m - 1) * youth)
            ahead[target] = x[target] @ theta, np.sqrt(square_scale), df
        cov = cov / lam
        if not np.isnan(error := y[t] - x[t] @ theta):
            total = x[t] @ cov @ x[t] + noise
            fit = stats.t.logpdf(error, df, scale=np.sqrt(total))
            score = error / np.sqrt(total + error**2 / 9)
            squares, jumps = 0.99 * squares + score**2, 0.99 * jumps + (score - last) ** 2
            last = score
            gain = cov @ x[t] / total
            theta, cov = theta + gain * error, cov - np.outer(gain, gain) * total
            count = kappa * count + 1
            if rule in ("conjugate", "edma"):
                change = 1 + (error**2 / total - 1) / count
                noise, cov = noise * change, cov * (change if rule == "conjugate" else 1)
            elif rule == "ewma":
                noise = kappa * noise + (1 - kappa) * error**2
            elif rule == "moment" and (new := noise + (error**2 - total) / count) > 0:
                noise = new
        after = {"conjugate": count, "edma": df}.get(rule, np.inf)
        found.append((fit, theta, np.diag(cov) / (1 - 2 / after)))
    return ahead[: len(y)], *map(np.array, zip(*found, strict=True))


def average(x, y, masks, rule, lam, alpha, kappa=1, noise=1, horizon=1, floor=0, power=None):
    """`x` starts with the intercept. The prior variance is 10."""
    runs = [one_model(x[:, mask], y, rule, lam, kappa, 10, noise, horizon) for mask in masks]
    location, scale, df = np.stack([run[0] for run in runs], axis=1).transpose(2, 0, 1)
    path = [np.full(len(masks), 1 / len(masks))]
    for t, fits in enumerate(np.stack([run[1] for run in runs], axis=1)):
        p = path[-1] ** alpha * np.exp(fits)
        p = p / p.sum() + (0 if np.isnan(y[t] + x[t].sum()) else floor)
        path.append(p / p.sum())
    path = np.array(path)
    origins = np.maximum(np.arange(len(y)) - horizon + 1, 0)
    weights = path[origins] ** (alpha**horizon if power is None else power)
    weights /= weights.sum(axis=1, keepdims=True)
    mean = (weights * location).sum(axis=1)
    variance = scale**2 / (1 - 2 / df) + (location - mean[:, None]) ** 2
    first, second = np.zeros((2, len(y), x.shape[1]))
    for p, mask, (_, _, theta, spread) in zip(path[1:].T, masks, runs, strict=True):
        first[:, mask] += p[:, None] * theta
        second[:, mask] += p[:, None] * (theta**2 + spread)
    return {
        "mean": mean,
        "sd": np.sqrt((weights * variance).sum(axis=1)),
        "log_density": np.log((weights * stats.t.pdf(y[:, None], df, location, scale)).sum(axis=1)),
        "cdf": (weights * stats.t.cdf(y[:, None], df, location, scale)).sum(axis=1),
        "selected": location[np.arange(len(y)), weights.argmax(axis=1)],
        "probabilities": path[1:],
        "inclusion": (path[1:] @ np.array(masks))[:, 1:],
        "coefficients": first,
        "coefficient_sd": np.sqrt(second - first**2),
    }
