"""A model that is an object of this very process. It is as it was whenever no question to it is under way."""

import copy
import sys
import threading
import time
from functools import partial
from typing import Any

import msgspec
import numpy as np

from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.arguments import Bound, BoundFunction
from tensorparity._subjects.process.backend import StartupError
from tensorparity._subjects.process.hello import Hello
from tensorparity._subjects.process.launch import ModelFile
from tensorparity._subjects.process.remote import answering, wire
from tensorparity._subjects.process.remote.models import contract
from tensorparity._subjects.process.remote.models.answers import Answers
from tensorparity._subjects.process.remote.models.functions import Function
from tensorparity._subjects.process.remote.models.opening import OpenModel, in_use
from tensorparity._subjects.process.remote.models.state import ModelState
from tensorparity._subjects.process.remote.models.tensors import Reader
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity._subjects.variant import CPU, Variant

_TURN = threading.RLock()  # a source and a target may hold the same arrays, which a question moves for a while


class LiveModel(RunningSubject):
    def __init__(self, value: object, described: ModelFile, variant: Variant) -> None:
        """Raises StartupError."""
        super().__init__(variant)
        began = time.monotonic()
        with _TURN:
            self._state = _BorrowedState(partial(_open, value, described))
        self._answers = Answers(self._state)
        hello = self._answers.hello(CPU)
        self.hello, self.startup_seconds = msgspec.convert(hello, Hello), time.monotonic() - began

    def ask(self, **request: Any) -> dict[str, Any]:
        """It goes through the wire all the same, so that neither side keeps an array of the other's."""
        with _TURN:
            if not self.alive:
                raise Died("crash", "the run was stopped", "")
            question = wire.unpack(wire.pack(request))
            with np.errstate(all="ignore"):  # inputs that we made up may overflow, which is no matter for a warning
                reply = answering.timed(lambda: self._answers.to(question), (Exception, SystemExit))
            self.seconds += reply.pop("seconds")
            return dict(wire.unpack(wire.pack(reply)))

    def close(self) -> None:
        """It waits for a call that is under way, which nothing can cut off."""
        with _TURN:
            if self.alive:
                self.alive = False
                self._state.give_back()


def _open(value: object, described: ModelFile) -> OpenModel:
    """A framework's model is copied, since converting changes it for good. A function cannot be."""
    opened = OpenModel()
    opened.loaders = in_use(described.loaders, sys.modules)
    opened.reader = Reader(opened.loaders)
    device: str | None = CPU
    if isinstance(value, Bound):
        if callable(value.model) and not value.is_module:
            function = BoundFunction(value, opened.reader, described.source)
            opened.model = contract.model(_Uncopied(contract.model(function)) if function.holds_halves else function)
            return opened
        value, device = value.model, None
    if contract.wrapped(opened.loaders, value, None) is None:
        if not callable(value):
            raise StartupError(f"{described.path} is a {type(value).__name__}. Give a model, a function or a path.")
        opened.model = contract.model(Function(value, None, opened.reader, opened.loaders, CPU))
        return opened
    try:
        opened.model = contract.wrapped(opened.loaders, copy.deepcopy(value), device)
    except Exception:  # Keras copies by saving, which fails on a function of the user's
        opened.model = contract.model(_Uncopied(contract.wrapped(opened.loaders, value, None)))
        return opened
    if described.source:
        opened.model.as_source()
    return opened


class _Uncopied:
    """The owner's very model, without the abilities that would change it for good."""

    borrows = True

    def __init__(self, model: Any) -> None:
        self._model = model
        self._names = set(contract.defined(model)) - {"convert", "unround", "as_source", "compile"}

    def __dir__(self) -> list[str]:
        return ["borrows", *self._names]

    def __getattr__(self, name: str) -> Any:
        if name not in self._names:
            raise AttributeError(name)
        return getattr(self._model, name)

    def __call__(self, inputs: dict[str, Any]) -> Any:
        return self._model(inputs)


class _BorrowedState(ModelState):
    """The arrays that a function reaches are its owner's, so their values are kept and put back."""

    def __init__(self, open_model: Any) -> None:
        super().__init__(open_model)
        borrowed = self.writable_weights() if self.borrows else {}
        self._originals = {name: array.copy() for name, array in borrowed.items()}

    def give_back(self) -> None:
        """It also undoes what the model's own calls changed, such as a normalisation's running statistics."""
        if self._originals:
            arrays = self.writable_weights()
            for name, original in self._originals.items():
                if arrays[name].tobytes() != original.tobytes():
                    arrays[name][...] = original
            if self._settable:
                self.model.set_weights(arrays, False)

    def _unshare(self) -> None:
        """Swapping an array for a copy would change the object that holds it, so a mapped one stays unmoved."""
