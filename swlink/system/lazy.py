"""`functools.cached_property`, which Python 3.6 lacks."""

from typing import Any, Callable, Generic, TypeVar

_Value = TypeVar("_Value")


class lazy(Generic[_Value]):
    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute

    def __get__(self, owner: Any, _kind: object = None) -> _Value:
        value = owner.__dict__[self._compute.__name__] = self._compute(owner)
        return value
