"""The hooks that plugins implement, under the entry-point group "tensorparity"."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

from tensorparity._subjects.plugins.declarations import Backend, Implementation, ModelLoader

if TYPE_CHECKING:
    from tensorparity_specs import Spec

PROJECT = "tensorparity"

hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


@_hookspec
def tensorparity_backends() -> Iterable[Backend]:
    """The backends that this plugin adds."""
    raise NotImplementedError


@_hookspec
def tensorparity_specs() -> "Iterable[Spec]":
    """The specs that this plugin adds."""
    raise NotImplementedError


@_hookspec
def tensorparity_implementations() -> Iterable[Implementation]:
    """The specs that this plugin implements for backends of other plugins."""
    raise NotImplementedError


@_hookspec
def tensorparity_model_loaders() -> Iterable[ModelLoader]:
    """The kinds of whole model that this plugin adds to `compare`."""
    raise NotImplementedError
