"""What is judged: a backend or a model, wherever it runs. A subclass says how a question reaches it."""

import weakref
from abc import ABC, abstractmethod
from typing import Any, Self

from tensorparity._subjects.process import signatures
from tensorparity._subjects.process.answer import Answer
from tensorparity._subjects.process.hello import Hello
from tensorparity._subjects.process.remote import wire
from tensorparity._subjects.variant import Variant
from tensorparity_core.dtypes import numpy_dtype
from tensorparity_specs import Spec
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import SINGLE, Outputs, Resident, differentiable, resident
from tensorparity_specs.internal.suite import Instance


class RunningSubject(ABC):
    hello: Hello
    startup_seconds: float

    def __init__(self, variant: Variant) -> None:
        self.calls = 0
        self.files: dict[str, int] = {}  # like its hello's, as of its latest call
        self.seconds = 0.0  # in its calls
        self.alive = True
        self._variant = variant
        self._resident: weakref.ref[Resident] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def ask(self, **request: Any) -> dict[str, Any]:
        """Any request that its server knows. The reply's arrays are as the wire has them. Raises Died."""

    @abstractmethod
    def close(self) -> None:
        """Safe from any thread. A later call raises Died."""

    def _forget_output(self) -> None:  # noqa: B027
        """A case begins, so what was printed before does not belong to it."""

    def lacks(self, instance: Instance) -> str | None:
        """Why the backend cannot run a case, where that is known without calling it."""
        name, switch = instance.spec.name, self._variant.switch
        if switch and switch not in self.hello.functions:
            return f"no {self._variant.mode} mode without a function named {switch}"
        if name not in self.hello.dtypes:
            return f"no function named {name}"
        if instance.dtype not in self.hello.dtypes[name]:
            declared = instance.dtype != "bfloat16" or {"supports", "to_native"}.issubset(self.hello.functions)
            return f"no {instance.dtype} for {name}" if declared else "no bfloat16 without supports() and to_native()"
        if instance.differentiates and "gradients" not in self.hello.functions:
            return "no function named gradients"
        return None

    def call(self, spec: Spec, arguments: Arguments, cotangents: Outputs | None = None) -> Answer:
        """Raises Died, after which the process is of no more use."""
        if lacking := signatures.optional_not_taken(self.hello, spec, arguments):
            return Answer("unsupported", message=lacking, unclaimed=True)
        if typo := signatures.misspelt_optional(self.hello, spec, arguments):
            return Answer("raised", exception="TypeError", message=typo)
        self.calls += 1
        self._forget_output()
        large = resident(arguments)
        if large and (refusal := self._hand_over(arguments[large])):
            return refusal
        answer = self._exchange(
            spec=spec.name,
            arguments={name: value for name, value in arguments.items() if name != large},
            resident=large,
            wrt=list(differentiable(spec, arguments)) if cotangents else [],
            cotangents=cotangents and cotangents.get(SINGLE, cotangents),
            single=SINGLE,
        )
        if large and answer.changed:  # the next call must not get spoiled ones
            self._resident = None
        return signatures.with_advice(self.hello, spec, arguments, answer)

    def _hand_over(self, arrays: Resident) -> Answer | None:
        """An array at a time, so that neither side holds it all twice. Returns the answer to one that fails."""
        if self._resident and self._resident() is arrays:
            return None
        self._resident = None
        for number, (name, array) in enumerate(arrays.items()):
            answer = self._exchange(keep={name: array}, first=not number)
            if answer.outcome != "returned":
                return answer
        self._resident = weakref.ref(arrays)
        return None

    def _exchange(self, **request: Any) -> Answer:
        reply = self.ask(**request)
        outputs = wire.convert(
            reply.pop("outputs", {}), lambda array, dtype: array.astype(numpy_dtype(dtype), copy=False)
        )
        return Answer(outputs=outputs, **reply)
