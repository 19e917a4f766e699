"""Holds a target's tokenizer against the source's: the ids of hard texts, the special ids, and the chat template."""

import itertools
import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from tensorparity._causes.search import naming
from tensorparity._judge import verdict
from tensorparity._judge.comparison import Comparison
from tensorparity._judge.outcome import Diagnosis, Outcome
from tensorparity._judge.verdict import Fault, Verdict, judge
from tensorparity._subjects.models.side import Side
from tensorparity._subjects.process.model import Failed
from tensorparity_core.text import count, one_line
from tensorparity_reports.results.compared import ModelOutcome, TextDifference
from tensorparity_reports.results.coverage import Coverage, Gap

CASE = "tokens"
_TEXTS = (
    "The ferry leaves at seven.",
    "In 1984, 1234567 + 89.50 = 1,234,656.5",
    "two  spaces,   three,\ta tab, and a last one ",
    " a leading space\n\nand new lines\r\n",
    "def f(x):\n        return x**2  # it's DON'T we'll",
    "Zürich café ß İstanbul \u00a0 ＡＢＣ",
    "cafe\u0301",
    "Привет, мир. مرحبا بالعالم. नमस्ते दुनिया",
    "你好，世界。こんにちは 안녕하세요",
    "Good 👍🏽 👩\u200d👩\u200d👧 🇩🇪 ...!!?",
)
_TURNS = [{"role": "user", "content": " Is it 42?\n"}, {"role": "assistant", "content": "Yes."}]
_CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "Its name"}}, "required": ["city"]}
_TOOL = {"type": "function", "function": {"name": "weather", "description": "Today's weather", "parameters": _CITY}}
_CONVERSATIONS = [  # each with its tools
    ([*_TURNS, {"role": "user", "content": "Why?"}], None),
    ([{"role": "system", "content": "Be brief."}, _TURNS[0]], None),
    (_TURNS[:1], [_TOOL]),
]
_MOST_OWN = 1000  # of the user's texts
_AROUND = 30  # characters that a message shows
_TOKENS_AROUND, _TEXT_AROUND = 12, 600  # that the page shows, on each side of the first difference


class Tokenised(NamedTuple):
    texts: list[str]
    ids: list[list[int]]
    special: dict[str, list[int]] | None  # under "bos" and "eos"; None where it does not say
    chats: list[str | None] | None  # likewise; one is None where it has no template, or that refuses
    composes: bool  # it is able to


class _Difference(NamedTuple):
    cause: str
    message: str
    texts: TextDifference | None = None


def of_source(source: Side, own: Sequence[str]) -> Tokenised | Gap:
    """A gap where it cannot tokenise. Raises Died."""
    try:
        bare = _tokenised(source, [])
        marks = sorted({number for numbers in (bare.special or {}).values() for number in numbers})
        words = source.ask("tokens", ids=marks)["tokens"] if marks and source.can("tokens") else []
        with_marks = [f"before{word} after {word}" for word in words]
        return _tokenised(source, [*own[:_MOST_OWN], *_TEXTS, *with_marks, *filter(None, bare.chats or ())])
    except Failed as failure:
        return Gap("case", CASE, f"the source cannot tokenise: {one_line(str(failure), 200)}", False)


def _tokenised(side: Side, texts: list[str]) -> Tokenised:
    return Tokenised(texts, **side.ask("tokenised", texts=texts, conversations=_CONVERSATIONS))


@dataclass(frozen=True)
class TokenCaseRun:
    source: Side
    right: Tokenised
    target: Side
    blank: ModelOutcome  # it says whose case this is

    def refusal(self) -> Verdict | None:
        return None if self.target.can("token_ids") else verdict.unsupported("it has no tokenizer")

    def outcome(self, diagnose: bool = True) -> Outcome:
        try:
            own = _tokenised(self.target, self.right.texts)
        except Failed as failure:
            why = str(failure)
            return Outcome(verdict.unsupported(why) if failure.unsupported else verdict.raised(why, failure.log))
        gaps = list(self._gaps(own))
        if excused := self._not_composed(own):
            why = "the source composes a letter and its accent into one character, which its runtime cannot do"
            gaps.append(Gap("check", count(len(excused), "text"), why, False))
            own = own._replace(ids=[right if n in excused else own.ids[n] for n, right in enumerate(self.right.ids)])
        coverage = Coverage(["token ids"], sum(map(len, self.right.ids)), gaps)
        found = [*self._in_ids(own), *self._in_special_ids(own), *self._in_other_marks(own), *self._in_chats(own)]
        if not found:
            return Outcome(judge(Comparison(0.0), coverage))
        fault = Fault("structure", "; ".join(difference.message for difference in found))
        diagnosis = naming.shown([difference.cause for difference in found], Diagnosis())
        shown = msgspec.structs.replace(self.blank, texts=[one.texts for one in found if one.texts])
        note = msgspec.json.encode(shown)
        return Outcome(judge(Comparison(math.inf), coverage, [fault]), diagnosis=diagnosis, note=note)

    def experiments(self, failed: Outcome, budget: object) -> None:
        return None

    def _gaps(self, own: Tokenised) -> Iterator[Gap]:
        if own.special is None or self.right.special is None:
            yield Gap("check", "BOS and EOS", "a file's token_ids does not give them", False)
        if own.chats is None or self.right.chats is None:
            yield Gap("check", "the chat template", "a file's token_ids does not give it", False)

    def _not_composed(self, own: Tokenised) -> list[int]:
        """The texts that get the source's ids only once they are composed."""
        differing = [n for n, ids in enumerate(own.ids) if ids != self.right.ids[n] and not own.composes]
        texts = [unicodedata.normalize("NFC", own.texts[n]) for n in differing]
        again = _tokenised(self.target, texts).ids if texts else []
        return [n for n, ids in zip(differing, again, strict=True) if ids == self.right.ids[n]]

    def _in_ids(self, own: Tokenised) -> Iterator[_Difference]:
        """What the target always puts first or last, or leaves out there, is taken away before the rest is compared."""
        pairs = list(zip(self.right.ids, own.ids, strict=True))
        for cause, where, end in (("bos-in-text", "before", 0), ("eos-in-text", "after", -1)):
            marks = [_always(side, end) for side in zip(*pairs, strict=True)]
            if marks[0] != marks[1]:
                theirs, ours = (self._shown(mark) if mark else "nothing" for mark in marks[::-1])
                yield _Difference(cause, f"it puts {theirs} {where} each text, and the source puts {ours}")
                pairs = [(_without(a, len(marks[0]), end), _without(b, len(marks[1]), end)) for a, b in pairs]
        wrong = [(text, *pair) for text, pair in zip(self.right.texts, pairs, strict=True) if pair[0] != pair[1]]
        for text, right, ids in wrong[:1]:
            at = _alike([right, ids])
            theirs, ours = (self._shown(side[at : at + 1]) or "the end" for side in (ids, right))
            first = f"Token {at} of {one_line(repr(text), 120)} is {theirs}"
            how_many = f"{len(wrong)} of {count(len(pairs), 'text')}"
            start = max(at - _TOKENS_AROUND, 0)
            near = (side[start : at + _TOKENS_AROUND] for side in (right, ids))
            source, target = (self._words(side) or list(map(str, side)) for side in near)
            texts = TextDifference(what="The tokens of one text", source=source, target=target, first_wrong=at - start)
            yield _Difference("tokens-differ", f"{how_many} get other ids. {first}, and the source's is {ours}", texts)

    def _in_special_ids(self, own: Tokenised) -> Iterator[_Difference]:
        """A source without a BOS has no use for one. The target must stop at each of the source's EOS ids."""
        if not (own.special and self.right.special):
            return
        for name, cause, others in (("bos", "wrong-bos", []), ("eos", "wrong-eos", own.special.get("stops", []))):
            ids, right = own.special[name], self.right.special[name]
            if (right or name == "eos") and not set(ids) <= set(right) <= {*ids, *others}:
                theirs, ours = (self._shown(side) or "none" for side in (ids, right))
                yield _Difference(cause, f"its {name.upper()} is {theirs}, and the source's is {ours}")

    def _in_other_marks(self, own: Tokenised) -> Iterator[_Difference]:
        theirs, right = own.special or {}, self.right.special or {}
        if "added" not in right:
            return
        if ordinary := sorted(set(theirs.get("turn", ())).difference(right["added"], right["eos"])):
            yield _Difference("wrong-eos", f"it ends a turn at {self._shown(ordinary)}, which is ordinary text")
        if hidden := sorted(set(theirs.get("hidden", ())).intersection(right["added"]).difference(right["hidden"])):
            yield _Difference("token-hidden", f"it leaves {self._shown(hidden[:3])} out of its text")

    def _in_chats(self, own: Tokenised) -> Iterator[_Difference]:
        for right, chat in zip(self.right.chats or (), own.chats or (), strict=False):
            if right is not None and chat != right:
                at = max(_alike([right, chat or ""]) - _AROUND // 3, 0)
                theirs = "nothing" if chat is None else repr(chat[at : at + _AROUND])
                message = f"its chat template writes {theirs} where the source's writes {right[at : at + _AROUND]!r}"
                alike = _alike([right, chat or ""])
                source, target = (
                    [text[max(alike - _TEXT_AROUND, 0) : alike], text[alike : alike + _TEXT_AROUND]]
                    for text in (right, chat or "")
                )
                what = "A conversation, as each chat template writes it"
                texts = TextDifference(what=what, source=source, target=target, first_wrong=1)
                yield _Difference("wrong-chat-template", message, texts)
                return

    def _shown(self, ids: Sequence[int]) -> str:
        """With their text in the source's vocabulary."""
        if not (words := self._words(ids)):
            return ", ".join(map(str, ids))
        return ", ".join(f"{number} {word!r}" for number, word in zip(ids, words, strict=True))

    def _words(self, ids: Sequence[int]) -> list[str]:
        """Nothing, where the source has no text for its ids."""
        try:
            return list(self.source.ask("tokens", ids=list(ids))["tokens"])
        except Failed:
            return []


def _always(texts: Sequence[list[int]], end: int) -> list[int]:
    """The ids that all of the texts have at this end."""
    return texts[0][len(texts[0]) - _alike([ids[::-1] for ids in texts]) :] if end else texts[0][: _alike(texts)]


def _alike(sequences: Sequence[Sequence[object]]) -> int:
    """For how many items they are all the same, from their start."""
    return len(list(itertools.takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))))


def _without(ids: list[int], number: int, end: int) -> list[int]:
    return ids[: len(ids) - number] if end else ids[number:]
