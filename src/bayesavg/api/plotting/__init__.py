"""A fit's figures: `fit.plot`."""

from bayesavg.api.plotting.fit_plots import FitPlots

__all__ = ["FitPlots"]
