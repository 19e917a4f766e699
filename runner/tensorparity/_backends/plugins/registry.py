"""Loads every installed plugin. One that is broken is reported, and the others still count."""

import re
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, distribution, entry_points
from typing import Any

import pluggy

from tensorparity._backends.plugins import hooks
from tensorparity._backends.plugins.declarations import Backend
from tensorparity_core.errors import suggestion
from tensorparity_specs import Spec

_HOOKS: dict[str, type[Backend | Spec]] = {"tensorparity_backends": Backend, "tensorparity_specs": Spec}


@dataclass
class Registry:
    backends: dict[str, Backend] = field(default_factory=dict)
    specs: dict[str, Spec] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def load() -> Registry:
    registry = Registry()
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    # pluggy's own loader stops at the first bad import. Ours come first, so that they keep their names.
    for entry in sorted(
        entry_points(group=hooks.PROJECT), key=lambda e: (_owner(e) != hooks.PROJECT, _owner(e), e.name)
    ):
        label = f"plugin {entry.name!r} of {_owner(entry)}"
        try:
            plugin = entry.load()
            manager.register(plugin, label)
            _collect(manager, plugin, label, registry)
        except (Exception, SystemExit) as error:
            registry.problems.append(
                f"The {label} failed to load ({type(error).__name__}: {error}). Fix or uninstall it."
            )
    return registry


def is_built_in(spec: Spec) -> bool:
    """Whether all of the spec's code is ours. A copy of one of ours with other fields is not."""
    return spec in _built_in_specs()


@cache
def _built_in_specs() -> frozenset[Spec]:
    entries = distribution(hooks.PROJECT).entry_points.select(group=hooks.PROJECT, name="specs")
    return frozenset(spec for entry in entries for spec in entry.load().tensorparity_specs())


def _collect(manager: pluggy.PluginManager, plugin: object, label: str, registry: Registry) -> None:
    callers = manager.get_hookcallers(plugin) or []
    if not callers:
        registry.problems.append(f"The {label} implements no hook. Mark its functions with @tensorparity.hookimpl.")
    for caller in callers:
        if (kind := _HOOKS.get(caller.name)) is None:
            registry.problems.append(
                f"The {label} has an unknown hook {caller.name!r}. {suggestion(caller.name, _HOOKS)}"
            )
            continue
        table: dict[str, Any] = registry.backends if kind is Backend else registry.specs
        alone = manager.subset_hook_caller(caller.name, manager.get_plugins() - {plugin})
        for item in (item for items in alone() for item in items):
            if not isinstance(item, kind):
                raise TypeError(f"{caller.name} must return {kind.__name__} objects, not {type(item).__name__}")
            if item.name == "all" or not re.fullmatch(r"\w[\w.-]*", item.name):
                raise ValueError(
                    f"{item.name!r} cannot be a name: use letters, digits, '.', '_' and '-', and not 'all'"
                )
            if (earlier := table.get(item.name)) and _gives_way(earlier):
                del table[item.name]
            if table.setdefault(item.name, item) is not item:
                registry.problems.append(f"The {label} adds a second {item.name!r}, which is ignored. Rename it.")


def _gives_way(item: Backend | Spec) -> bool:
    """A release that adds an optional backend must not take its name from a plugin that had it first."""
    ours = {
        entry.module.partition(".")[0] for entry in entry_points(group=hooks.PROJECT) if _owner(entry) == hooks.PROJECT
    }
    return isinstance(item, Backend) and not item.default and item.module.partition(".")[0] in ours


def _owner(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module
