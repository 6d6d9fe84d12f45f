"""A fit's figures: `fit.plot`."""

from bayesavg.api.regression.plotting.fit_plots import FitPlots

__all__ = ["FitPlots"]
