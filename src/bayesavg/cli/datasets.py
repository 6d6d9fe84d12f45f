"""`bayesavg datasets`."""

import textwrap


def datasets() -> None:
    """List the bundled data sets, with their columns and credits."""
    from bayesavg.io.datasets import DATASETS, dataset

    for name, entry in DATASETS.items():
        columns = f"Columns: {', '.join(dataset(name).columns)}."
        print(name)
        for paragraph in (entry.description, columns, entry.credit):
            print(textwrap.indent(textwrap.fill(paragraph, 86), "  "))
        print()
