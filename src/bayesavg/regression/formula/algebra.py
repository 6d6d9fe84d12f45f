"""Expand summands into terms. Sums are done here; other operators go to `interactions`."""

from collections.abc import Iterable, Sequence

from bayesavg.core.errors import InputError
from bayesavg.regression.formula.expressions import Atom, Column
from bayesavg.regression.formula.parsing import Item, Summand

type Product = tuple[Atom, ...]  # the atoms multiplied in one term

MAX_TERMS = 1_000_000


def expand(summands: Sequence[Summand], dot: Sequence[Atom]) -> dict[frozenset[str], Product]:
    """Each term by its variables, main effects first. `dot` is what "." stands for."""
    has_dot = any("." in summand.items for summand in summands)
    terms: dict[frozenset[str], Product] = {}
    for removes, items in summands:
        products = _products(items, dot)
        if not removes:
            for product in products:
                terms.setdefault(variables_of(product), product)
            if len(terms) > MAX_TERMS:
                raise InputError(f"A formula may have {MAX_TERMS:,} terms at most.")
            continue
        removed = [terms.pop(variables_of(product), None) for product in products]
        # "." has already left out the response, the weights and the index.
        if not any(removed) and not (has_dot and _is_column(items)):
            typed = "".join(item if isinstance(item, str) else item.label for item in items)
            raise InputError(
                f"'- {typed}' removes nothing: no such term comes before it. "
                "To subtract one column from another, write I(a - b)."
            )
    return dict(sorted(terms.items(), key=lambda entry: len(entry[1])))


def variables_of(product: Product) -> frozenset[str]:
    return frozenset([atom.node.key for atom in product])


def _is_column(items: Sequence[Item]) -> bool:
    return len(items) == 1 and isinstance(items[0], Atom) and isinstance(items[0].node, Column)


def _products(items: Sequence[Item], dot: Sequence[Atom]) -> Iterable[Product]:
    if len(items) == 1:
        return [(items[0],)] if isinstance(items[0], Atom) else [(atom,) for atom in dot]
    # Imported late, because formulaic and SciPy take longer to load than most fits take to run.
    from bayesavg.regression.formula.interactions import multiply_out

    return multiply_out(items, dot)
