"""What every prior has: a spelling that the library and the command line share."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar


@dataclasses.dataclass(frozen=True)
class Prior:
    spelling: ClassVar[str]

    def __str__(self) -> str:
        """The text that `ba.fit` reads back as this prior."""
        arguments, by_name = [], False
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            by_name |= value is None
            if value is not None:
                arguments.append(f"{field.name}=" * by_name + _spell(value))
        return f"{self.spelling}({','.join(arguments)})" if arguments else self.spelling


def _spell(value: object) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{term}={_spell(number)}" for term, number in value.items())
    if isinstance(value, tuple):
        return ",".join(map(_spell, value))
    return str(value) if isinstance(value, Prior) else f"{value:.12g}"
