import numpy as np
import pandas as pd
import pytest

AWKWARD = ["a_b & 50%", "<script>", "=1+1", "$x^2$", "[|*\\#"]


@pytest.fixture
def awkward():
    """Data whose names mean something to HTML, LaTeX, Markdown, spreadsheets or matplotlib."""
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.standard_normal((60, 5)), columns=AWKWARD)
    return data.assign(y=data.sum(axis=1) + random.standard_normal(60))
