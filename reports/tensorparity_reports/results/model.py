"""What report.json holds. Users store it, so a field is never removed or redefined, and a new one has a default."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from tensorparity_reports.results.compared import Culprit, Digest, ModelRun
from tensorparity_reports.results.coverage import Coverage

FORMAT = 1

Kind = Literal["value", "gradient", "invalid", "open"]
Status = Literal["pass", "observed", "mismatch", "error", "crash", "timeout", "unsupported", "inconclusive", "not_run"]
Symptom = Literal["structure", "dtype", "shape", "changed-input", "non-finite", "values", "unrepeatable", "accepted"]
Route = Literal["native", "generic", "fallback", "compiled", "eager"]
Mode = Literal["eager", "compile"]
Precision = Literal["full", "framework-default"]
Head = Literal["sequence", "token", "none"]
Origin = Literal["named", "current", "active", "managed"]

OWN_INPUTS = "own-inputs"  # the tag of a case on the user's own arguments
DIGEST_TAG = "digest-"  # begins its tag that identifies them, or the checkpoint
FAILURES: frozenset[Status] = frozenset({"mismatch", "error", "crash", "timeout", "not_run"})


class Location(Struct, frozen=True, kw_only=True):
    """The first element that leaves the noise, by output, then by time step."""

    output: str
    index: dict[str, int]  # by axis name, in the output's axis order
    padding: bool
    actual: str  # text, because JSON has neither NaN nor exact 64-bit integers
    expected: str


class Size(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a failure looks like, and how large it is. `accept` stores it, so that another failure is new."""

    form: str = ""  # what is wrong apart from values, such as a dtype or an exception's message
    error_ratio: float = 0.0  # over the elements that are a finite distance away
    lean: float | None = None  # 1 where values are too large in proportion, -1 too small, 0 erratic
    unequal: int = 0  # the elements with no finite distance: NaN, exact ones that differ, or all of a wrong shape
    difference: float = 0.0  # the largest among exact elements
    wrong: int = 0  # the elements that are a finite distance away, and above the threshold
    typical: float = 0.0  # the median distance in noise, if that is above the threshold
    magnitude: float = 0.0  # the root mean square of outputs of a wrong shape
    varies: bool = False  # in a findings file: the answer changed from call to call
    inputs: str = ""  # in a findings file: the start of the inputs' digest
    case: str = ""  # in a findings file


class Explanation(Struct, frozen=True, kw_only=True):
    """A cause that the search found, in words that hold for this result."""

    summary: str
    fix: str


class Result(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The outcome of one case on one backend, device and mode."""

    case: str
    spec: str
    kind: Kind
    tags: list[str]
    dtype: str
    backend: str
    device: str
    status: Status
    known: bool
    error_ratio: float | None  # null where no finite ratio exists
    cause: str | None  # a Cause of this spec
    seconds: float  # all of this result's calls, timed inside the backend
    seed: int = 0
    message: str = ""
    symptom: Symptom | None = None  # the first check that a mismatch failed
    failed_outputs: list[str] = []
    location: Location | None = None
    suspects: list[str] = []  # known mistakes that this case cannot tell apart
    convention: str | None = None  # what the backend did in an open case
    log: str = ""  # the traceback, or the process's last output
    finding: str | None = None  # the id of the Finding that makes it known
    other_version: bool = False  # that finding was seen on other versions than this backend's
    options: dict[str, Any] | None = None  # of a generated case, which no catalog lists
    arguments: list[str] = []  # the flags that generate that case again
    inputs: Digest | None = None  # identifies the arguments; the file is kept for failures only
    expected: Digest | None = None
    outputs: Digest | None = None
    output_device: str | None = None  # where the outputs were; null when nothing says
    # A kernel made for this spec, generic ones, the CPU in a GPU's place, compiled code, or eager code in its place.
    route: Route | None = None
    kernels: str | None = None  # a key of the report's `kernels`
    size: Size | None = None  # of a mismatch or an error
    varies: bool = False  # a second call with the same arguments gave other values
    reproduced_by: list[str] = []  # the known mistakes under which this wrong answer would pass, cause or not
    explanation: Explanation | None = None  # where the cause is not simply one of the spec's known mistakes
    clues: list[str] = []  # what is known of a failure short of its cause
    unclaimed: bool = False  # unsupported, because the function of that name was not written for these arguments
    mode: str | UnsetType = UNSET  # "eager" or "compile"; it is set in every report that is made or loaded
    other_mode: bool = False  # that is not its backend's default mode. `compare` has its modes as cases instead.
    coverage: Coverage | None = None  # a spec's result has it only where something was not judged
    keep_in_float32: list[str] = []  # the target's modules or nodes that mend an overflow or an underflow
    # Only the results of `compare` have these two.
    culprit: Culprit | UnsetType | None = UNSET
    snr_db: float | UnsetType | None = UNSET  # signal to error, of the worst output

    @property
    def key(self) -> tuple[str, str, str]:
        return self.backend, place(self.device, self.mode, self.other_mode), self.case

    @property
    def label(self) -> str:
        return label(*self.key[:2])

    @property
    def failed(self) -> bool:
        return self.status in FAILURES

    @property
    def listed_cause(self) -> str | None:
        """The cause, unless it took the search, which has a time limit and is not made for a known failure."""
        return None if self.explanation else self.cause

    @property
    def unexpected(self) -> bool:
        return self.failed and not self.known


class Incident(Struct, frozen=True, kw_only=True):
    """A crash or hang that did not recur when its case ran alone, so the backend is blamed and the case is not."""

    case: str
    status: Literal["crash", "timeout"]
    message: str
    log: str = ""
    finding: str | None = None


class Part(Struct, frozen=True, kw_only=True):
    """Shard `number` of `total`, of one selection of cases. A whole run is shard 1 of 1."""

    selection: str  # a digest of the ids of all shards' cases; empty where that is not known
    code: str = ""  # the backend's, when it ran this shard
    number: int
    total: Annotated[int, Meta(ge=1, le=1_000_000)]


class BackendInfo(Struct, frozen=True, kw_only=True):
    """One backend on one device, in one mode."""

    name: str
    device: str
    python: str  # its version; empty when it never started
    versions: dict[str, str]
    state: Literal["ready", "unavailable", "failed"] = "ready"
    message: str = ""  # why it is not ready, and the next step
    executable: str = ""
    origin: Origin | None = None  # how that interpreter was chosen
    port: str = ""  # the file's absolute path, when the backend is a single file
    arguments: list[str] = []  # the flags that select it on a command line
    native_ops: dict[str, str] | None = None  # by spec; its other specs are composed. null: it does not say
    startup_seconds: float = 0.0  # all of its starts
    incidents: list[Incident] = []
    original_name: str = ""  # set where a merge renamed it to name@version
    precision: Precision = "full"  # "full" turns TF32 off
    named: bool = False  # the user asked for it by name
    code: str = ""  # a digest of the source that it was sent
    specs: list[str] = []  # those that it has a function for
    parts: list[Part] = []  # the shards that it ran
    configuration: str = ""  # the absolute path of the file that defines it, if one does
    timeout: float | None = None  # the limit for one call, in seconds
    mode: Mode = "eager"
    other_mode: bool = False  # that is not its default mode

    @property
    def key(self) -> tuple[str, str]:
        return self.name, place(self.device, self.mode, self.other_mode)

    @property
    def label(self) -> str:
        return label(*self.key)

    @property
    def missing_shards(self) -> list[str]:
        """As I/N. A selection is complete once it has all the shards of one N, from one version of the code."""
        held: dict[tuple[tuple[str, str], int], set[int]] = {}
        for part in self.parts:
            held.setdefault(((part.selection, part.code), part.total), set()).add(part.number)
        complete = {selection for (selection, total), numbers in held.items() if len(numbers) == total}
        return [
            f"{number}/{total}"
            for (selection, total), numbers in held.items()
            for number in range(1, total + 1)
            if selection not in complete and number not in numbers
        ]


class Distance(Struct, frozen=True):
    """How far two backends are from each other in some cases."""

    case: str  # the farthest
    cases: int
    error_ratio: float | None
    max_abs_difference: float | None


class Pair(Struct, frozen=True, kw_only=True):
    """How far two backends' outputs are from each other over one spec and dtype."""

    spec: str
    dtype: str
    backends: tuple[str, str]
    devices: tuple[str, str]
    cases: int  # how many both answered on the same inputs
    error_ratio: float | None  # the largest distance, in noise; null when no finite ratio exists
    max_abs_difference: float | None  # null when shapes or the places of NaN and infinity differ
    worst_case: str
    other_modes: tuple[str, str] = ("", "")  # each side's mode, where that is not its default
    parts: list[Distance] = []  # if a side fails: each such case alone, and then the others together

    @property
    def keys(self) -> list[tuple[str, str]]:
        sides = zip(self.backends, self.devices, self.other_modes, strict=True)
        return [(backend, place(device, mode, bool(mode))) for backend, device, mode in sides]


class SpecInfo(Struct, frozen=True, kw_only=True):
    name: str
    family: str
    summary: str
    file: str = ""  # its absolute path, when the spec is a single file


class Cause(Struct, frozen=True, kw_only=True):
    """A known mistake that some result names."""

    spec: str
    name: str
    summary: str
    fix: str


class Finding(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A recorded defect. It covers a result only when every field that it sets agrees."""

    id: str
    reason: Annotated[str, Meta(min_length=1)]
    backends: Annotated[list[str], Meta(min_length=1)]
    cases: Annotated[list[str], Meta(min_length=1)]  # shell patterns over case ids
    statuses: Annotated[list[Status], Meta(min_length=1)]
    versions: dict[str, str] = {}  # where it was seen
    devices: list[str] = []
    modes: list[Mode] = []
    kinds: list[Kind] = []
    tags: list[str] = []  # the case has all of these
    without_tags: list[str] = []  # and none of these
    symptoms: list[Symptom] = []
    outputs: list[str] = []  # shell patterns; no other output fails
    cause: str | None = None
    convention: str | None = None
    message: str | None = None  # a part of the result's message
    max_error_ratio: float | None = None
    sizes: list[Size] = []  # for these cases, the failure must be of about this size
    reproduced_by: list[str] = []  # the result lists one of these
    form: str | None = None  # the `form` of the result's size; "" where only the values are wrong


class Sample(Struct, frozen=True, kw_only=True):
    """A row, or with a token head one of its tokens. Both count from 0."""

    row: int
    token: int | None
    text: str
    logits: list[float | None]  # in float64, from the weights as they were saved


class LabelChange(Struct, frozen=True, kw_only=True):
    row: int
    token: int | None
    text: str
    expected: str
    actual: str
    margin: float  # by how much the reference's label led


class CheckpointOutcome(Struct, frozen=True, kw_only=True):
    """How one backend did on the checkpoint, in one dtype."""

    backend: str
    device: str
    dtype: str
    rows: int  # how many it answered
    errors: dict[str, float | None]  # by output, the largest error ratio; null where no finite one exists
    logits: list[list[float | None] | None]  # for each sample; empty where there are none
    max_logit_difference: float | None
    changed_rows: int  # in which a predicted label differs from the reference's
    changes: list[LabelChange]  # the first thousand
    mode: Mode = "eager"
    other_mode: bool = False  # that is not its backend's default mode

    @property
    def key(self) -> tuple[str, str]:
        return self.backend, place(self.device, self.mode, self.other_mode)

    @property
    def label(self) -> str:
        return label(*self.key)


class Retokenized(Struct, frozen=True, kw_only=True):
    row: int
    text: str
    token: int  # the first that differs
    expected: str  # the tokens around it
    actual: str


class TokenizerOutcome(Struct, frozen=True, kw_only=True):
    """A backend's own tokenizer on the texts. It has no bearing on the verdict: every backend got the same ids."""

    backend: str
    rows: int
    differing: int
    examples: list[Retokenized]  # the first hundred
    problem: str = ""  # why it stopped


class CheckpointRun(Struct, frozen=True, kw_only=True):
    """What `tensorparity bert` adds to a report."""

    source: str  # a name on the Hugging Face Hub, or an absolute path
    digest: str  # of the weights and settings
    inputs: str  # of the ids
    layers: int
    hidden: int
    heads: int
    head: Head
    labels: list[str]
    outputs: list[str]  # those that the model has
    rows: int
    samples: list[Sample] = []
    outcomes: list[CheckpointOutcome] = []
    tokenizers: list[TokenizerOutcome] = []


class Report(Struct, frozen=True, kw_only=True):
    """A tensorparity run, or several merged."""

    generator: str  # "tensorparity <version>"
    format: int
    backends: list[BackendInfo]
    results: list[Result]
    pairs: list[Pair]
    created: str = ""  # ISO 8601, UTC
    seconds: float = 0.0
    threshold: float = 16.0  # an error_ratio above this is a mismatch
    interrupted: bool = False
    required: list[str] = []  # specs in which every backend must have a pass
    shards: list[str] = []  # each --shard I/N that it holds; empty for a whole run
    specs: list[SpecInfo] = []
    causes: list[Cause] = []
    findings: list[Finding] = []  # those that apply to these backends, matched or not
    warnings: list[str] = []
    findings_file: str = ""  # the user's own, as they named it
    own_findings: list[str] = []  # the ids of the findings that came from it
    kernels: dict[str, list[str]] = {}  # each code path: the kernels or ops that ran on it
    workers: int = 0  # how many shared the run's seconds; 0 where that is not one number, as after a merge
    install_seconds: float = 0.0  # the part of `seconds` before any case, which includes building environments
    checkpoint: CheckpointRun | None = None
    strict: bool = False  # a case that is left unjudged fails the run
    asked: list[str] = []  # the specs that the user selected by name
    narrowed_by: list[str] = []  # --quick, and each setting of a configuration file that left cases out
    merged: bool = False
    model: ModelRun | None = None

    def cause_of(self, result: Result) -> Explanation | Cause | None:
        """The summary and the fix of a result's cause, whether the search found it or its spec lists it."""
        listed = (cause for cause in self.causes if (cause.spec, cause.name) == (result.spec, result.cause))
        return result.explanation or next(listed, None)


def place(device: str, mode: object, other_mode: bool) -> str:
    """What sets apart the runs of one backend, as in "cpu" or "cuda, compiled". A default mode goes without saying."""
    return f"{device}, {'compiled' if mode == 'compile' else mode}" if other_mode else device


def label(backend: str, place: str) -> str:
    return backend if place == "cpu" else f"{backend} ({place.removeprefix('cpu, ')})"


def config_flag(arguments: list[str]) -> list[str]:
    """["--config", FILE] if the flags that select a backend have it, and else nothing."""
    return arguments[arguments.index("--config") :][:2] if "--config" in arguments else []


def release(version: str) -> str:
    """The version without a local label such as "+cpu", which names a build of the same version."""
    return version.partition("+")[0]
