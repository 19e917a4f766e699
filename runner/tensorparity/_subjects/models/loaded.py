"""A model that is loaded, from before the run begins until it ends."""

import threading
from collections.abc import Callable
from dataclasses import replace

import msgspec

from tensorparity._subjects.models.side import Side
from tensorparity._subjects.process import model
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.backend import StartupError
from tensorparity._subjects.process.launch import Launch
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity._subjects.variant import Variant
from tensorparity_core.errors import UsageError, suggestion


class Loaded:
    side: Side  # as it is: not converted and not compiled

    def __init__(self, word: str, launch: Launch, variant: Variant, start: Callable[[Variant], RunningSubject]) -> None:
        self.word = word
        self.name = launch.name
        self.python = launch.python
        self.variant = variant
        self._start = start
        self._process: RunningSubject | None = None
        self._lock = threading.Lock()
        self._closed = False

    def load(self) -> None:
        """Raises UsageError."""
        try:
            process = self.process()
            if self.variant.device not in process.hello.devices:
                raise UsageError(
                    f"{self.word} has no {self.variant.device} device here. That takes a GPU, its driver and the "
                    "framework's GPU build. Use --device cpu, or name such a build with --python."
                )
            self.side = Side(self.word, self._with_shapes(model.describe(process)), self.process)
        except (Died, model.Failed) as error:
            message = str(error)
            raise UsageError(message if message.endswith(".") else f"Loading {self.word} failed: {message}.") from error

    def _with_shapes(self, description: model.Description) -> model.Description:
        """The INPUT_SHAPES of its file take the place of the shapes that it declares itself."""
        try:
            shapes = msgspec.convert(description.shapes or {}, dict[str, list[model.Axis]])
        except msgspec.ValidationError as error:
            raise UsageError(
                f"INPUT_SHAPES in {self.word} cannot be read: {error}. For each input, list a size, a range or None "
                'for each axis, as in {"x": [range(1, 9), None, 32]}.'
            ) from error
        inputs = {parameter.name: parameter for parameter in description.inputs}
        for name, shape in shapes.items():
            if name not in inputs and not description.takes_others:
                raise UsageError(
                    f"INPUT_SHAPES in {self.word} names {name!r}, which is no input. {suggestion(name, inputs)}"
                )
            inputs[name] = msgspec.structs.replace(inputs.get(name, model.Parameter(name)), shape=shape)
        return msgspec.structs.replace(description, inputs=list(inputs.values()))

    def process(self) -> RunningSubject:
        """The live one. After a death, the model is loaded again."""
        if self._process and self._process.alive:
            return self._process
        self._drop()
        try:
            process = self._start(self.variant)
        except StartupError as error:
            raise Died("crash", str(error), error.log) from error
        with self._lock:
            self._process = process
        if self._closed:
            self._drop()
            raise Died("crash", "the run was stopped", "")
        return process

    def move_to(self, device: str) -> None:
        self._drop()
        self.variant = msgspec.structs.replace(self.variant, device=device)
        self.load()

    def convert(self, dtype: str) -> None:
        self.side = replace(self.side, dtype=dtype)

    def hand_over(self, variant: Variant) -> RunningSubject:
        """Gives up its process, if that is alive and in this variant, and otherwise starts another."""
        with self._lock:
            if self._process and self._process.alive and variant == self.variant:
                process, self._process = self._process, None
                return process
        return self._start(variant)

    def close(self) -> None:
        self._closed = True
        self._drop()

    def _drop(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            process.close()
