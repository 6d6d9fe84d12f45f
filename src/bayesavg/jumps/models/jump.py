"""The user's description of a jump."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from bayesavg.core.errors import InputError


@dataclass(frozen=True)
class Jump:
    """A one-to-one map between two models' parameters, each padded with random numbers.

    Parameters
    ----------
    source, target
        The models' names.
    forward
        Takes `(theta, u)`: the source's parameters, as its likelihood takes one point, and an
        array drawn from `auxiliary`. Returns `(theta, v)` for the target, or just `theta` if there
        is no `reverse_auxiliary`.
    backward
        The inverse of `forward`: from `(theta, v)` to `(theta, u)`.
    auxiliary, reverse_auxiliary
        The distributions of u and of v, each a list as for a model's prior. Without one, the
        function gets an empty array.
    log_jacobian
        Takes what `forward` takes, and returns the log of the absolute determinant of its
        derivative. A simplex counts as all its shares but the last. By default it is found
        numerically, at two more calls of `forward` for each dimension.
    """

    source: str
    target: str
    forward: Callable[[Any, Any], Any]
    backward: Callable[[Any, Any], Any]
    _: KW_ONLY
    auxiliary: Any = None
    reverse_auxiliary: Any = None
    log_jacobian: Callable[[Any, Any], float] | None = None

    def __post_init__(self) -> None:
        if self.source == self.target:
            raise InputError(f"A jump joins two different models; got {self.source!r} twice.")
        for name in ("forward", "backward", "log_jacobian"):
            function = getattr(self, name)
            if not callable(function) and not (name == "log_jacobian" and function is None):
                raise InputError(f"A jump's {name} must be a function; got {function!r}.")

    def __str__(self) -> str:
        return f"jump from {self.source!r} to {self.target!r}"
