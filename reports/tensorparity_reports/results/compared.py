"""What `tensorparity compare` adds to report.json. As in model.py, a field is never removed or redefined."""

from typing import Annotated

from msgspec import Meta, Struct

Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}$", description="Names the file arrays/<digest>.safetensors.")]

MODEL = "model"  # the `spec` of its results
COMPILED = "-compiled"  # ends the name of a case in which the target is compiled
NEAR_TIE = 2 / 3  # the source finds the target's label at least this share as likely as its own


class Culprit(Struct, frozen=True, kw_only=True):
    """The first op whose inputs agree and whose output does not."""

    layer: str  # the source's own dotted module path; "" is the model itself
    op: str
    target: str | None  # that place in the target's terms

    @property
    def text(self) -> str:
        place = self.layer or "the model's own code"
        return f"{place} ({self.op})" if self.op else place


class Change(Struct, frozen=True, kw_only=True):
    """A row whose top label or token differs."""

    index: list[int]
    expected: str
    actual: str
    margin: float  # by how much the source's choice led
    labels: list[int] = []  # the source's and the target's, as numbers
    chances: list[float] = []  # how likely the source finds each of those
    tokens: list[str] = []  # their text, where they are tokens of a known vocabulary
    context: list[str] = []  # the input's last tokens up to this row, where the user gave them


class OutputFigures(Struct, frozen=True, kw_only=True):
    """One output of the source against its partner. A figure is null where no finite one exists."""

    name: str
    target_name: str
    shape: list[int]
    error_ratio: float | None = None
    snr_db: float | None = None
    cosine: float | None = None
    max_abs_difference: float | None = None
    kl_divergence: float | None = None  # of logits: from the source's distribution, in nats, as a mean over the rows
    rows: int = 0  # of scores; 0 for an output that is not scores
    changed_rows: int = 0
    changes: list[Change] = []  # the first twenty
    near_ties: int | None = None  # among all of the changed rows


class Step(Struct, frozen=True, kw_only=True):
    """A tensor of the source that has a partner. Its error and noise are shares of its values."""

    layer: str
    op: str
    error: float
    noise: float
    wrong: bool  # it lies beyond the noise
    culprit: bool = False
    target: str = ""  # the partner's place in the target; for a large error, that of the nearest tensor


class Positions(Struct, frozen=True, kw_only=True):
    """The error along a sequence that the target got in pieces. A figure is null where no finite one exists."""

    positions: list[int]  # those that were compared
    errors: list[float | None]  # as shares of the values
    error_ratios: list[float | None]  # empty where no noise applies, as in a quantised target
    starts: list[int]  # the first position of each piece
    first_wrong: int | None = None


class TextDifference(Struct, frozen=True, kw_only=True):
    """What the two tokenizers or chat templates make of one text, in pieces."""

    what: str
    source: list[str]
    target: list[str]
    first_wrong: int  # the number of a piece


class Share(Struct, frozen=True, kw_only=True):
    layer: str
    error: float  # what it adds, as a share of its values
    share: float  # of what all layers add


class SideBySide(Struct, frozen=True, kw_only=True):
    """A few values of one of the culprit's tensors, around its largest difference."""

    role: str  # "input 0", "output"
    shape: list[int]
    start: list[int]  # the index of the first value
    source: list[float | None]
    target: list[float | None]  # empty where it has no partner
    max_abs_difference: float | None = None
    agrees: bool = True


class Split(Struct, frozen=True, kw_only=True):
    """Where a rounded target's difference comes from. Each is a signal to error at the worst output."""

    weights_db: float | None  # the source against itself with the target's weights
    runtime_db: float | None  # the target against itself with no activation rounded
    bugs_db: float | None  # those two against each other; null where they agree


class ModelOutcome(Struct, frozen=True, kw_only=True):
    """What lies behind one result."""

    backend: str
    device: str
    case: str
    outputs: list[OutputFigures] = []
    unchecked: list[str] = []  # the source's outputs that the target lacks
    notes: list[str] = []
    steps: list[Step] = []  # in the order in which the source computes them
    shares: list[Share] = []  # the layers that add most error, where the error is rounding
    call: str = ""  # the culprit, with its settings
    target_call: str = ""
    code: str = ""  # the source's call as a Python expression over `arguments`, which are among the arrays
    tensors: list[SideBySide] = []
    arrays: Digest | None = None  # the culprit's whole tensors
    split: Split | None = None
    unpaired_weights: list[str] = []
    unpaired_target_weights: list[str] = []
    culprit_weights: list[str] = []
    inputs: str = ""  # their names and shapes
    computes_in: str = ""  # "integers" or a half dtype, where that is less than the target declares
    is_the_source: bool = False  # the source is its own target
    twin_ratio: float | None = None  # the error ratio of the target without its rounding, where that fails it
    step_ratio: float | None = None  # that of the first wrong step, where that fails it
    step_limit: float = 16.0  # a step is allowed so many times its noise
    followed: bool = False  # each step started from the target's own tensors, so their errors do not pile up
    of_twin: bool = False  # the steps are those of the target without its rounding
    backward: list[Step] = []  # for each of the steps, the gradient that comes back to it
    untraced: str = ""  # why it cannot have steps
    positions: Positions | None = None
    texts: list[TextDifference] = []

    @property
    def key(self) -> tuple[str, str, str]:
        return self.backend, self.device, self.case


class ModelRun(Struct, frozen=True, kw_only=True):
    source: str  # as the user named it
    python: str = ""  # the interpreter that it ran in
    versions: dict[str, str] = {}
    inputs: str = ""  # their names and shapes, and where they came from
    notes: list[str] = []
    outcomes: list[ModelOutcome] = []
