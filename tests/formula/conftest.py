import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def data() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    n = 48
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "a": rng.uniform(1, 2, n),
            "b": rng.uniform(1, 2, n),
            "g": np.resize(["v", "u", "w"], n),
            "h": np.resize(["p", "p", "q", "q"], n),
            "k": rng.choice(["r", "s", "t"], n),
            "race": np.resize([3, 1, 2, 1], n),
        }
    )
