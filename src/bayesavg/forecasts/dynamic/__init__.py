"""Dynamic model averaging: a Kalman filter for each model, and weights that forget.

`settings`, `models`, `start` and `steps` lay out the work. `kalman` and `kernel` do it for a block
of models, and `filtering` and `tallies` for them all. `averages` joins the points of a grid of
forgetting factors, and `components` recovers whole distributions.
"""
