"""From a formula and a data frame to the arrays that the searches work on.

`tokens`, `expressions`, `parsing` and `algebra` read the formula. `table`, `evaluation` and
`sample` read the data. `response`, `outcomes`, `classes`, `ranges` and `strata` deal with what is
to be explained. `plan`, `coding`, `encoder`, `tally` and `design` join them all.
"""

from bayesavg.regression.formula.design import Design, build_design
from bayesavg.regression.formula.encoder import Encoder, Rows, Term
from bayesavg.regression.formula.parsing import column_names
from bayesavg.regression.formula.table import ColumnSpec
from bayesavg.regression.formula.tokens import quote_name

__all__ = [
    "ColumnSpec",
    "Design",
    "Encoder",
    "Rows",
    "Term",
    "build_design",
    "column_names",
    "quote_name",
]
