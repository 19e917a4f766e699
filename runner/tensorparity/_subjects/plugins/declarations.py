"""What a plugin says about its backends."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Literal

InputRole = Literal["mask", "segments", "positions", "steps", "cache"]


@dataclass(frozen=True)
class Build:
    """One way to install a framework."""

    requirements: Sequence[str]  # pinned, NumPy included; the framework comes first
    _: KW_ONLY
    download_mb: int | None = None  # roughly, to tell the user beforehand
    gpu: bool = False  # tried only on a machine with a GPU
    platforms: str | None = None  # an environment marker that says where it exists
    uv_arguments: Sequence[str] = ()
    # Packages that work with this very version only: installed without dependencies, and omitted by NAME==VERSION.
    companions: Sequence[str] = ()
    compiles: bool = False  # from C++, which takes a compiler and minutes
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)  # for uv, and so for such a build


@dataclass(frozen=True)
class Environment:
    """How to build a managed environment. Backends that declare an equal one share it."""

    name: str
    _: KW_ONLY
    provides: str  # the framework's top-level module; where the current Python has it, nothing is built
    builds: Sequence[Build]  # in order of preference; the first that installs is kept
    python: str | None = None  # such as "3.9"; None is the host's
    also: Sequence[str] = ()  # other loaders' frameworks that it holds, so that one file may import those too
    why_no_gpu: str = ""  # told to a user with a GPU, where no build is for one


@dataclass(frozen=True)
class Backend:
    """A module with one function per spec. The host never imports it: its package is sent as source."""

    name: str
    module: str
    _: KW_ONLY
    summary: str = ""
    environment: Environment | None = None  # None: the current Python
    findings: Path | None = None  # a findings file
    default: bool = False  # part of a run without -b
    mode: Literal["eager", "compile"] = "eager"  # how its functions run without --mode
    witness: Path | None = None  # a file that sees whether its framework ran compiled, in any backend that imports it


@dataclass(frozen=True)
class Implementation:
    """Runs one spec on a backend from any package. Its module has a function named after the spec.

    Like a backend's, the module is sent as source with its package, and the host never imports it.
    """

    spec: str
    backend: str
    module: str | Path  # a module's name, or the path of a .py file


@dataclass(frozen=True)
class ModelLoader:
    """Loads, calls and traces one framework's whole models for `compare`. docs/model-loaders.md is the contract.

    Like a backend's, its module is sent as source with its package, and the host never imports it.
    """

    name: str
    module: str
    _: KW_ONLY
    suffixes: Sequence[str] = ()  # of the files that it loads, with the dot
    markers: Sequence[str] = ()  # shell patterns; it loads a folder that holds such a file
    recognises: Callable[[Path], bool] | None = None  # says that a folder is its own, whatever markers that has
    # For a file or folder, the other files that belong to it. Each is fetched before the next is asked for.
    companions: Callable[[Path], Iterable[str]] | None = None
    holds_code: bool = True  # its files may, so none is fetched from the Hub
    copies: float = 2  # of its files, that a loaded model takes in memory at least
    needs: Sequence[str] = ()  # the top-level modules that it takes to load those
    frameworks: Sequence[str] = ()  # top-level modules; it serves a .py file that imports one of them
    environment: Environment | None = None  # None: the active or the current Python
    tokenises: bool = False  # its files hold a tokenizer, so that of a source on the Hub is fetched too
    # What its framework means by some names. The patterns are regular expressions.
    input_roles: Mapping[str, InputRole] = field(default_factory=dict, hash=False)  # the first that matches counts
    quantised_ops: Sequence[str] = ()  # patterns for the ops that compute in integers
    distinct_outputs: Sequence[tuple[str, str]] = ()  # a source's and a target's, which look alike and must not pair
