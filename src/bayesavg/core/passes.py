"""What the reader of a large file and the code that consumes its rows say to each other."""

from collections.abc import Callable, Generator, Set

import pandas as pd

Passes = Callable[[Set[str]], Generator[pd.DataFrame]]
"""Each call is a pass over the named columns, in chunks whose index counts the file's rows."""


class StartAgainError(Exception):
    """The reader has learnt something that changes earlier chunks. The next pass will know it."""


class NotStreamableError(Exception):
    """Only all the rows at once can give the answer. The text says why, with any remedy."""
