"""The questions that a process with a whole model answers, and its replies as types."""

import math
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import force_setattr

from tensorparity._subjects.process.answer import Answer
from tensorparity._subjects.process.remote import wire
from tensorparity._subjects.process.remote.models import parcels
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity_core import catalogue
from tensorparity_core.array_files import Array

Arrays = dict[str, Array]  # bfloat16 comes as float32


class Failed(Exception):
    """The model raised, or cannot do what was asked."""

    def __init__(self, answer: Answer) -> None:
        unsupported = answer.outcome == "unsupported"
        super().__init__(answer.message or answer.exception if unsupported else f"{answer.exception}: {answer.message}")
        self.unsupported = unsupported
        self.exception = answer.exception
        self.log = answer.log


Axis = int | tuple[int, int, int] | str | None  # a size, a range of sizes, or any size under a name or without one


class Example(msgspec.Struct, frozen=True):
    dtype: str
    shape: list[int]


class Parameter(msgspec.Struct, frozen=True):
    """One input of a model. Its dtype and shape bind, and its example is only a guess."""

    name: str
    required: bool = True
    dtype: str | None = None
    shape: list[Axis] | None = None
    example: Example | None = None
    high: int | None = None  # ids stay below it
    longest: int | None = None  # the positions that it is made for, even if it runs on more
    loose: bool = False  # the framework may have made the name up


class Description(msgspec.Struct, frozen=True):
    inputs: list[Parameter]
    takes_others: bool  # inputs of any other name
    dtype: str | None  # the floating dtype that it declares
    abilities: list[str]
    recorded: bool  # it is tensors that another program wrote
    labels: list[str]
    notes: list[str]  # each goes on from the model's name
    limits: list[int] = []  # numbers of positions, such as a window
    settings: dict[str, tuple[str, float | None]] = {}  # by a common word, its own name for one and its value
    skips_padding: bool = False
    withheld: dict[str, str] = {}  # the outputs that it should have, each with why it lacks it
    shapes: Any = None  # the INPUT_SHAPES of its file, as the user wrote them


@dataclass(frozen=True, eq=False)
class Node:
    """One tensor of a trace. Only a floating one has `ranks` and `samples`, its fingerprint."""

    op: str
    layer: str
    inputs: list[int]
    weights: list[str]
    shape: list[int]
    dtype: str
    fed: bool  # it depends on the model's inputs
    call: str
    place: str
    site: str = ""  # names its op from run to run
    code: str = ""  # of a node that was kept: its call as an expression over its `arguments`
    numbers: list[float] = field(default_factory=list)  # the plain ones among its op's arguments
    ranks: Array | None = None
    samples: Array | None = None

    @property
    def where(self) -> str:
        """Its place, for the reader."""
        return self.place or (f"{self.layer} ({self.op})" if self.layer else self.op)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Weight:
    name: str
    shape: list[int]
    dtype: str
    ranks: Array | None = None
    sums: Array | None = None  # of its values, and of their sizes
    on_grid: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Run:
    """One call. A traced one has nodes, in the order in which they were computed."""

    outputs: Arrays
    dtypes: dict[str, str]
    changed: list[str] = field(default_factory=list)  # the inputs that the call wrote into
    device: str | None = None
    strayed: list[str] = field(default_factory=list)  # the ops that fell back from the GPU to the CPU
    doubt: str = ""  # why it may not have run compiled
    nodes: list[Node] = field(default_factory=list)
    ends: dict[str, int] = field(default_factory=dict)  # the node of each output
    kept: Arrays = field(default_factory=dict)  # whole tensors, by a node's number, a weight's name or "NODE/ARGUMENT"
    repeats: dict[str, int] = field(default_factory=dict)  # by a node that was not kept, one that is the very same
    halves: list[int] = field(default_factory=list)  # for following, the sizes of its weights in half precision


@dataclass(frozen=True, eq=False)
class Tap:
    """A tensor of a forward pass through which gradients flow. Its values and its gradient are given by their ranks."""

    layer: str
    op: str
    place: str
    size: int
    values: Array | None
    gradient: Array | None = None

    @property
    def where(self) -> str:
        return self.place or (f"{self.layer} ({self.op})" if self.layer else self.op)


class Spot(msgspec.Struct, frozen=True):
    """One place where a mistake can be made."""

    site: str  # of the op, or empty for a setting, an input or an output
    layer: str
    handle: Any  # by which whoever makes the mistake finds it
    other: str = ""  # the module that it is mixed up with
    turn: int = 0  # of two mistakes that give the same values, the earlier is named


class Offer(msgspec.Struct, frozen=True):
    """A mistake that can be made in the source. Its summary goes on from "In this layer,".

    Without a summary and a fix, its name is an id in the catalogue, which fills them in.
    """

    kind: str  # op, weight, setting, config, positions, input or output
    key: str
    name: str
    places: list[Spot]
    words: dict[str, Any] = {}  # for the catalogue's placeholders
    summary: str = ""
    fix: str = ""
    topic: str = ""  # two on one topic exclude each other in one place
    own: float | None = None  # with it, a number is fitted
    usual: list[float] = []
    logarithmic: bool = False
    tier: int = 0  # a higher one is more general, and is tried later
    together: bool = False  # it is made in all of a module's places at once
    subtle: bool = False  # half precision may drown it
    undoes: dict[str, Any] | None = None  # the name and words of the mistake that it mends, if it is made in a target

    def __post_init__(self) -> None:
        if not (self.summary or self.fix):
            is_own_choice = self.kind == "setting" and self.name not in catalogue.tables()["mistakes"]
            entry = catalogue.entry("{choice}" if is_own_choice else self.name, **self.words)
            force_setattr(self, "name", entry.name)
            force_setattr(self, "summary", entry.clause)
            force_setattr(self, "fix", entry.fix)
            force_setattr(self, "usual", self.usual or list(entry.usual))


def ask(process: RunningSubject, question: str, **details: Any) -> dict[str, Any]:
    """Raises Failed and Died."""
    large = parcels.Parcels()
    details = large.taken_out(details)
    for piece in large.pieces():
        _exchange(process, "put", **piece)

    def get(number: int, start: int) -> Any:
        return _exchange(process, "get", number=number, start=start)["values"]

    return dict(parcels.fetched(_exchange(process, question, **details), get))


def _exchange(process: RunningSubject, question: str, **details: Any) -> Any:
    reply = process.ask(question=question, **details)
    if reply["outcome"] != "returned":
        raise Failed(Answer(**reply))
    del reply["outcome"]
    return wire.convert(reply, lambda array, dtype: array)


def describe(process: RunningSubject) -> Description:
    return msgspec.convert(ask(process, "describe"), Description)
