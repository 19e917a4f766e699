"""Draws a case's arguments, and keeps them and their expectations in memory, as each backend gets the same ones."""

from functools import cached_property
from typing import Any

from tensorparity._subjects.plugins.registry import is_built_in
from tensorparity_core import array_files
from tensorparity_core.argument_files import dump_arguments
from tensorparity_core.expected import Expectation
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.suite import Given, Instance

# Cases come round in order, so evicting old ones would leave no hits. Each room fills once.
_FOR_ARGUMENTS = 112 << 20, 8 << 20  # bytes in all and of one, which hold the built-in suite's
_FOR_EXPECTATIONS = 72 << 20, 8 << 20


class Drawn(dict[str, Any]):
    """A case's arguments. They are shared, so nobody may change them."""

    def __init__(self, instance: Instance, seed: object) -> None:
        super().__init__(instance.arguments(seed))
        self.instance = instance  # keeps the ids in the key alive
        self.kept = False
        self.expectations: dict[str, Expectation] = {}

    @cached_property
    def summary(self) -> tuple[str, int]:
        """Their digest and size."""
        return array_files.digest(content := dump_arguments(self)), len(content)


class _Room:
    def __init__(self, free: int, largest: int) -> None:
        self._free = free
        self._largest = largest

    def admits(self, size: int) -> bool:
        if size > min(self._largest, self._free):
            return False
        self._free -= size
        return True


_drawn: dict[tuple[object, ...], Drawn] = {}
_arguments, _expectations = _Room(*_FOR_ARGUMENTS), _Room(*_FOR_EXPECTATIONS)


def draw(instance: Instance, seed: object) -> Arguments:
    if isinstance(instance, Given):
        return instance.values
    key = id(instance.spec), id(instance.case), instance.dtype, seed
    if (drawn := _drawn.get(key)) is None:
        drawn = Drawn(instance, seed)
        if "generated" not in instance.case.tags and _arguments.admits(drawn.summary[1]):
            drawn.kept = True
            return _drawn.setdefault(key, drawn)  # another thread may be first, and a kept one never goes
    return drawn


def is_listed(instance: Instance) -> bool:
    """Whether it is a case of the built-in suite, all of which there is room for."""
    return is_built_in(instance.spec) and not isinstance(instance, Given) and "generated" not in instance.case.tags


def digest(arguments: Arguments) -> str:
    return arguments.summary[0] if isinstance(arguments, Drawn) else array_files.digest(dump_arguments(arguments))


def size(arguments: Arguments) -> int:
    return arguments.summary[1] if isinstance(arguments, Drawn) else len(dump_arguments(arguments))


def recall(arguments: Arguments, name: str) -> Expectation | None:
    return arguments.expectations.get(name) if isinstance(arguments, Drawn) else None


def remember(arguments: Arguments, name: str, expectation: Expectation) -> Expectation:
    if isinstance(arguments, Drawn) and arguments.kept and _expectations.admits(len(expectation.dumps())):
        arguments.expectations[name] = expectation
    return expectation
