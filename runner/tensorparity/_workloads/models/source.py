"""The trusted model, which answers each set of inputs once for all targets."""

import contextlib
import math

from tensorparity._backends.process import model
from tensorparity._backends.process.answer import Died
from tensorparity._backends.process.model import Arrays, Failed, Run
from tensorparity._backends.variant import GPU
from tensorparity._judging.models import inquiry
from tensorparity._judging.models.reference import Reference
from tensorparity._workloads.models import inputs as given
from tensorparity._workloads.models.loaded import Loaded
from tensorparity_core.errors import UsageError
from tensorparity_core.text import one_line
from tensorparity_reports.results.compared import Culprit

_SMALL = 2_000_000  # weights


class Source:
    def __init__(self, loaded: Loaded) -> None:
        self.loaded = loaded
        self.death: Died | None = None  # on the first inputs, after which it is asked nothing more
        self.unsteady: Culprit | bool = False
        self.versions = loaded.process().hello.versions
        self._answers: dict[str, Run] = {}
        self._latest: tuple[str, Reference] | None = None
        if loaded.side.description.dtype not in (None, "float32") and loaded.side.can("convert"):
            loaded.convert("float32")
        self.dtype = loaded.side.dtype or loaded.side.description.dtype or "float32"

    def begin(self, name: str, inputs: Arrays, origin: str) -> Arrays | None:
        """Its answer to the first inputs, or None if they kill it. Raises UsageError if it refuses them."""
        try:
            reference = self._first(name, inputs)
            self.unsteady = inquiry.unsteadiness(reference, self.dtype)
        except Died as death:
            self.death = death
            return None
        except Failed as failure:
            raise UsageError(
                f"The source {self.loaded.word} raises on the inputs {origin} ({given.describe(inputs)}): "
                f"{one_line(str(failure), 500).rstrip('.')}. Check their names, dtypes and shapes, or give others."
            ) from failure
        if not reference.answer.outputs:
            raise UsageError(f"The source {self.loaded.word} returns no array. Return one, or a tuple or dict of them.")
        self._answers[name] = reference.answer
        return reference.answer.outputs

    def _first(self, name: str, inputs: Arrays) -> Reference:
        try:
            return self.reference(name, inputs)
        except Failed:
            if self.loaded.variant.on_gpu or GPU not in self.loaded.process().hello.devices:
                raise
        converted = self.loaded.side.dtype
        self.loaded.move_to(GPU)  # its kernels may exist only there
        if converted:
            self.loaded.convert(converted)
        return self.reference(name, inputs)

    def takes(self, name: str, inputs: Arrays) -> bool:
        """Whether it runs on inputs that we made up. Its answer is kept."""
        try:
            self._answers[name] = self.loaded.side.call(inputs)
        except (Failed, Died):
            return False
        return True

    def reference(self, name: str, inputs: Arrays) -> Reference:
        """Only the latest is kept, since the targets take each case together."""
        if self._latest is None or self._latest[0] != name:
            self._latest = name, Reference(self.loaded.side, inputs, self._answers.get(name))
        return self._latest[1]

    def is_small(self) -> bool:
        """Whether tracing it is quick. A model whose weights must be read from its file again is not asked."""
        side = self.loaded.side
        with contextlib.suppress(Failed):
            return (
                side.can("convert")
                and sum(map(math.prod, model.ask(side.process(), "weight_shapes")["shapes"])) < _SMALL
            )
        return False

    def names(self, labels: list[int], of: int) -> list[str]:
        """What the model calls some of its labels or tokens."""
        side = self.loaded.side
        if len(side.description.labels) == of:
            return [side.description.labels[label] for label in labels]
        if side.can("encode") and of > 1000:
            with contextlib.suppress(Failed):
                tokens = model.ask(side.process(), "tokens", ids=labels)["tokens"]
                return [f"{label} {token!r}" for label, token in zip(labels, tokens, strict=True)]
        return list(map(str, labels))
