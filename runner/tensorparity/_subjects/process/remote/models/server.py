"""Serves one model in a process of its own."""

from __future__ import annotations

import gc
from typing import Any

from .. import answering, wire
from ..adapter import sendable
from .answers import Answers
from .opening import OpenedFile, Refused
from .state import ModelState


class ModelServer:
    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._refusal = ""
        try:
            with answering.starting():
                self._answers = Answers(ModelState(self._open))
        except (Refused, NotImplementedError) as error:
            self._refusal = sendable(str(error)) or "It raised NotImplementedError while loading."

    def hello(self) -> dict[str, Any]:
        if self._refusal:
            return {"unavailable": self._refusal}
        return self._answers.hello(self._request["variant"]["device"])

    def answer(self, request: bytes) -> bytes:
        call = wire.unpack(request)
        del call["compile_timeout"]  # a model compiles only when it is asked to, and that time is in its time-out
        return wire.pack(answering.answer(call.pop("timeout"), lambda: self._answers.to(call)))

    def _open(self) -> OpenedFile:
        if gc.get_freeze_count():  # it is loaded again, and the earlier model's memory is needed
            gc.unfreeze()
            gc.collect()
        return OpenedFile(self._request)
