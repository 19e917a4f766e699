"""Loads every installed plugin. One that is broken is reported, and the others still count."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import EntryPoint, distribution, entry_points
from pathlib import Path
from typing import Any

import pluggy

from tensorparity._subjects.plugins import hooks, spec_file
from tensorparity._subjects.plugins.declarations import Backend, Environment, Implementation, ModelLoader
from tensorparity_core.errors import UsageError, suggestion
from tensorparity_specs import Spec

_HOOKS: dict[str, type] = {
    "tensorparity_backends": Backend,
    "tensorparity_specs": Spec,
    "tensorparity_implementations": Implementation,
    "tensorparity_model_loaders": ModelLoader,
}


@dataclass
class Registry:
    backends: dict[str, Backend] = field(default_factory=dict)
    specs: dict[str, Spec] = field(default_factory=dict)
    implementations: dict[tuple[str, str], Implementation] = field(default_factory=dict)  # by backend and spec
    loaders: dict[str, ModelLoader] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # by spec, the absolute path of those that are single files
    problems: list[str] = field(default_factory=list)

    @property
    def witnesses(self) -> dict[str, str]:
        """Their files, by the framework's top-level module, which such a backend is named after."""
        return {name: str(backend.witness) for name, backend in self.backends.items() if backend.witness}

    def lender(self, environment: Environment | None) -> Backend:
        """The backend that lends a model this environment. Where none has it, one without a module stands in."""
        sharing = [backend for backend in self.backends.values() if environment and backend.environment == environment]
        if sharing:
            return replace(sharing[0], findings=None)
        return Backend(environment.name if environment else "", "", environment=environment)

    def spec_names(self, words: Iterable[str]) -> list[str]:
        """The values of -s, with each file loaded and replaced by the names of its specs."""
        return [name for word in words for name in (self.add_file(word) if word.endswith(".py") else [word])]

    def add_file(self, file: str) -> list[str]:
        """Adds the specs and implementations that a file holds in its variables. Returns the specs' names."""
        path = Path(file).expanduser().absolute()
        if str(path) not in self.files.values():
            self._add_variables(path, list(vars(spec_file.load(path)).values()))
        return [name for name, source in self.files.items() if source == str(path)]

    def _add_variables(self, path: Path, values: list[Any]) -> None:
        values += [item for value in values if isinstance(value, list | tuple) for item in value]
        registered = set(self.specs.values())  # which the file may import, to build on them
        specs = dict.fromkeys(value for value in values if isinstance(value, Spec) and value not in registered)
        if not specs:
            raise UsageError(f"{path} defines no spec. Add one at its top level: SPEC = Spec(name=..., ...)")
        for spec in specs:
            if problem := _problem_with(spec.name):
                raise UsageError(f"{path}: {problem}.")
            if _add(spec, self):
                raise UsageError(f"{path} defines a second spec named {spec.name!r}. Rename it.")
            self.files[spec.name] = str(path)
        for value in values:
            if isinstance(value, Implementation):
                module = path.parent / value.module if str(value.module).endswith(".py") else value.module
                self.implementations[value.backend, value.spec] = replace(value, module=module)
                self.check(value, str(path))

    def check(self, implementation: Implementation, source: str) -> None:
        names = (("backend", implementation.backend, self.backends), ("spec", implementation.spec, self.specs))
        for what, name, known in names:
            if name not in known:
                self.problems.append(f"{source} implements for the unknown {what} {name!r}. {suggestion(name, known)}")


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
    for implementation in registry.implementations.values():
        registry.check(implementation, str(implementation.module))
    return registry


@cache
def installed() -> Registry:
    """One for the whole process, which nobody may change."""
    return load()


def frameworks() -> list[str]:
    """The top-level modules that the installed backends and loaders run on."""
    registry = installed()
    names = {backend.environment.provides for backend in registry.backends.values() if backend.environment}
    return sorted(names.union(*((*loader.frameworks, *loader.needs) for loader in registry.loaders.values())))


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
        alone = manager.subset_hook_caller(caller.name, manager.get_plugins() - {plugin})
        for item in (item for items in alone() for item in items):
            if not isinstance(item, kind):
                raise TypeError(f"{caller.name} must return {kind.__name__} objects, not {type(item).__name__}")
            if duplicate := _add(item, registry):
                registry.problems.append(f"The {label} adds a second {duplicate}, which is ignored. Rename it.")


def _add(item: Any, registry: Registry) -> str | None:
    """Returns what the item is called, if the registry already has one like it."""
    if isinstance(item, Implementation):
        added = registry.implementations.setdefault((item.backend, item.spec), item) is item
        return None if added else f"implementation of {item.spec!r} for {item.backend!r}"
    if problem := _problem_with(item.name):
        raise ValueError(problem)
    table: dict[str, Any] = registry.backends if isinstance(item, Backend) else registry.specs
    if isinstance(item, ModelLoader):
        table = registry.loaders
    if table.get(item.name, item) is not item and _gives_way(table[item.name]):
        del table[item.name]
    return None if table.setdefault(item.name, item) is item else repr(item.name)


def _problem_with(name: str) -> str | None:
    if name == "all" or not re.fullmatch(r"\w[\w.-]*", name):
        return f"{name!r} cannot be a name: use letters, digits, '.', '_' and '-', and not 'all'"
    return None


def _gives_way(item: Backend | Spec | ModelLoader) -> bool:
    """A release that adds an optional backend must not take its name from a plugin that had it first."""
    return isinstance(item, Backend) and not item.default and item.module.partition(".")[0] in _built_in_packages()


@cache
def _built_in_packages() -> list[str]:
    entries = distribution(hooks.PROJECT).entry_points.select(group=hooks.PROJECT)
    return sorted({entry.module.partition(".")[0] for entry in entries})


def _owner(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module
