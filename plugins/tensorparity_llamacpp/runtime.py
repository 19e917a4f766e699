"""A model that llama.cpp has loaded on the CPU, and the context in which it decodes."""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import llama_cpp
import numpy as np

from .graph import Tensor, Watcher
from .widening import THREADS

_ERROR = 4  # ggml's level of a message
_AT_ONCE = 512  # tokens, as in llama.cpp's own programs
_errors: list[str] = []


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def _log(level: int, text: bytes, _: Any) -> None:
    if level == _ERROR:
        _errors.append(text.decode(errors="replace").strip())


def _complaint() -> str:
    """The first is the cause. It starts with the names of functions."""
    first = _errors[0].partition(": ")[2].removeprefix("error loading model: ") if _errors else "it gives no reason"
    _errors.clear()
    return first


class Tokens(NamedTuple):
    """One batch. Each array has an entry for each token."""

    ids: Any
    positions: Any
    sequences: Any
    wanted: Any  # whether its logits are


class Runtime:
    def __init__(self, path: Path, is_wide: bool = False) -> None:
        """A wide one leaves its weights as the file has them, and computes its attention in float32."""
        os.environ.setdefault("GGML_NO_BACKTRACE", "1")  # an abort would start a debugger
        llama_cpp.llama_log_set(_log, None)
        llama_cpp.llama_backend_init()
        settings = llama_cpp.llama_model_default_params()
        settings.n_gpu_layers = 0
        settings.use_extra_bufts = settings.use_extra_bufts and not is_wide
        self.model = llama_cpp.llama_model_load_from_file(os.fsencode(path), settings)
        if not self.model:
            raise ValueError(_complaint())
        weakref.finalize(self, llama_cpp.llama_model_free, self.model).atexit = False
        self.vocabulary = llama_cpp.llama_model_get_vocab(self.model)
        self.size = llama_cpp.llama_vocab_n_tokens(self.vocabulary)
        self.always: list[Watcher] = []  # those that watch every batch
        self._is_wide = is_wide
        self._context: Any = None
        self._room = 0, 0, 0  # for tokens in all, for tokens in one graph, and for sequences
        self._history: list[Tokens] = []
        self._watchers: Sequence[Watcher] = ()
        self._raised: BaseException | None = None
        self._callback = llama_cpp.ggml_backend_sched_eval_callback(self._on_node)

    def survey(self, watcher: Watcher) -> None:
        """Shows it one graph, which is not used again."""
        self.decode(Tokens(*np.array([[0, 0], [0, 1], [0, 0], [1, 1]])), watcher)
        self.forget()
        self._room = 0, 0, 0

    def forget(self) -> None:
        """Empties the cache, as a program does between two conversations."""
        self._history.clear()
        if self._context:
            llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self._context), True)

    def decode(self, tokens: Tokens, watcher: Watcher | None = None) -> Any:
        """The wanted logits, after all tokens since `forget`. They are valid until the next call.

        A watcher sees the batch as one graph.
        """
        total = sum(len(batch.ids) for batch in (*self._history, tokens))
        needed = total, len(tokens.ids) if watcher else 0, int(tokens.sequences.max()) + 1
        if any(need > room for need, room in zip(needed, self._room)):
            self._make_room(*map(max, needed, self._room))
        self._history.append(tokens)
        self._run(tokens, watcher)
        if not (rows := int(tokens.wanted.sum())):
            return np.empty((0, self.size), np.float32)
        if not (logits := llama_cpp.llama_get_logits(self._context)):
            raise NotImplementedError("it gives no logits, and only models that predict tokens are run")
        return np.ctypeslib.as_array(logits, (rows, self.size))

    def _make_room(self, total: int, at_once: int, sequences: int) -> None:
        """A context cannot grow. So a new one gets the earlier batches again."""
        room = -(-total // _AT_ONCE) * _AT_ONCE, max(at_once, _AT_ONCE), sequences
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_ubatch, settings.n_seq_max = room
        settings.n_batch, settings.kv_unified, settings.op_offload = settings.n_ctx, True, False
        settings.n_threads = settings.n_threads_batch = THREADS
        settings.cb_eval = self._callback
        if self._is_wide:
            settings.type_k = settings.type_v = llama_cpp.GGML_TYPE_F32
            settings.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        if not (context := llama_cpp.llama_init_from_model(self.model, settings)):
            raise RuntimeError(f"llama.cpp cannot make a context: {_complaint()}")
        if self._context:
            llama_cpp.llama_free(self._context)
        self._context, self._room = context, room
        for batch in self._history:
            self._run(batch._replace(wanted=0 * batch.wanted), None)

    def _run(self, tokens: Tokens, watcher: Watcher | None) -> None:
        size = len(tokens.ids)
        batch = llama_cpp.llama_batch_init(size, 0, 1)
        batch.n_tokens = size
        for number, (token, position, sequence, is_wanted) in enumerate(zip(*(part.tolist() for part in tokens))):
            batch.token[number], batch.pos[number], batch.logits[number] = token, position, is_wanted
            batch.n_seq_id[number], batch.seq_id[number][0] = 1, sequence
        self._watchers = [*self.always, *filter(None, [watcher])]
        status = llama_cpp.llama_decode(self._context, batch)
        llama_cpp.llama_batch_free(batch)
        raised, self._raised, self._watchers = self._raised, None, ()
        if raised or status:
            raise raised or RuntimeError(f"llama.cpp cannot decode these tokens: {_complaint()}")

    def _on_node(self, address: int, is_asking: bool, _: Any) -> bool:
        """ggml first asks whether to stop after the node. An exception cannot pass through it, so that is kept."""
        try:
            for watcher in self._watchers:
                (watcher.before if is_asking else watcher.after)(Tensor.from_address(address))
        except BaseException as error:
            self._raised, self._watchers = error, ()
        return bool(self._watchers) or not is_asking
