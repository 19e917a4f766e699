"""Sorts items into lists by a key."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key")


def grouped(items: Iterable[Item], by: Callable[[Item], Key]) -> defaultdict[Key, list[Item]]:
    """Keys and items stay in the order in which they come. A key that no item has gives an empty list."""
    found = defaultdict(list)
    for item in items:
        found[by(item)].append(item)
    return found
