"""A loaded model's tokenizer and chat template."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import llama_cpp
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

_MARK = re.compile(r"<[|\uff5c]|<(unused|pad>|2?ma)|\[@BOS@")  # llama.cpp's converter hides these, special or not
_ADDED = 8  # tokens at most, beside one for each byte


def token_ids(vocabulary: Any, text: str) -> list[int]:
    """It adds the special tokens that the file asks for, and knows those in the text, as llama.cpp's programs do."""
    content = text.encode()
    ids = (llama_cpp.llama_token * (room := 3 * len(content) + _ADDED))()  # a space may become three bytes
    return list(ids[: llama_cpp.llama_tokenize(vocabulary, content, len(content), ids, room, True, True)])


def special_ids(vocabulary: Any) -> dict[str, list[int]]:
    """llama.cpp also stops at tokens that it knows by their text."""
    size = llama_cpp.llama_vocab_n_tokens(vocabulary)
    ends = {"bos": llama_cpp.llama_vocab_bos(vocabulary), "eos": llama_cpp.llama_vocab_eos(vocabulary)}
    stops = [number for number in range(size) if llama_cpp.llama_vocab_is_eog(vocabulary, number)]
    control = [number for number in range(size) if llama_cpp.llama_vocab_is_control(vocabulary, number)]
    hidden = [number for number in control if number not in stops and not _MARK.match(piece(vocabulary, number))]
    return {**{name: [number] * (number >= 0) for name, number in ends.items()}, "stops": stops, "hidden": hidden}


def piece(vocabulary: Any, number: int) -> str:
    if not 0 <= number < llama_cpp.llama_vocab_n_tokens(vocabulary):
        return ""
    text = ctypes.create_string_buffer(len(llama_cpp.llama_vocab_get_text(vocabulary, number)) + _ADDED)
    size = llama_cpp.llama_token_to_piece(vocabulary, number, text, len(text), 0, True)
    return text.raw[:size].decode(errors="replace")


def chat(vocabulary: Any, template: str | None, messages: Sequence[Mapping[str, str]], tools: Any) -> str | None:
    """llama-cpp-python renders the template in Jinja's sandbox."""
    if template is None:
        return None
    bos, eos = (piece(vocabulary, of(vocabulary)) for of in (llama_cpp.llama_vocab_bos, llama_cpp.llama_vocab_eos))
    try:
        return str(Jinja2ChatFormatter(template, eos_token=eos, bos_token=bos)(messages=messages, tools=tools).prompt)
    except (ValueError, TypeError, ArithmeticError, jinja2.TemplateError):
        return None
