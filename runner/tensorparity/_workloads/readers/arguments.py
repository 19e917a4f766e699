"""A spec's arguments, from the user's file and --set. The spec's own cases show what kind of value each one takes."""

import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorparity._subjects.process.backend import dtypes_of
from tensorparity._workloads.readers import arrays
from tensorparity_core.argument_files import holds_arrays
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.errors import UsageError, suggestion
from tensorparity_core.text import listed
from tensorparity_specs import Spec
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.suite import instances

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WHOLE_NUMBER = re.compile(r"\s*[+-]?[\d_]+(\.0*)?\s*")
_ARRAY_IN_DICT = re.compile(r"([^./]+)[./](.+)")  # such as weights/pooler.dense.bias


class SpecParameter:
    """What a spec's cases show about one parameter, and how the user's text or arrays become its value."""

    def __init__(self, spec: Spec, name: str, calls: Sequence[tuple[str, Arguments]]) -> None:
        """Each call is a case's dtype and arguments."""
        uses = [(dtype, arguments[name]) for dtype, arguments in calls if arguments.get(name) is not None]
        values = [value for _, value in uses]
        self.name = name
        # Its first value in the cases that is not None, nor a word where it takes other values too.
        self.example: Any = min(values, key=lambda value: isinstance(value, str), default=None)
        self.optional = len(uses) < len(calls)  # it may be None
        # It is an array, or a dict of arrays, in the case's dtype.
        self.follows_dtype = bool(uses) and all(_dtype(value) == dtype for dtype, value in uses)
        self.int_or_float = {type(value) for value in values} == {int, float}  # the cases give it both
        self.choices = sorted({value for value in values if isinstance(value, str)})  # the cases' strings
        self.default = _default(spec, name, self.example)
        self._has_domain = bool(spec.domain)

    @property
    def expected(self) -> str:
        """The kind of value that it takes, for a message."""
        if holds_arrays(self.example):
            return f"arrays named {self.name}/0, {self.name}/1 and so on in the file"
        if self.int_or_float:
            return "a number that fits in 64 bits"
        kinds = {
            bool: "true or false",
            int: "a whole number",
            float: "a number",
            str: "one word",
            dict: f"arrays named {self.name}/NAME in the file",
        }
        words = [] if isinstance(self.example, str) else self.choices
        short = isinstance(self.example, list) and len(self.example) <= 4 and type(self.example[0]) is int
        return " or ".join(
            [kinds.get(type(self.example), f"a list, such as {self.example if short else [3, 1, 2]}"), *words]
        )

    def from_array(self, array: Array) -> Any:
        if isinstance(self.example, np.ndarray) or self.example is None:
            return array
        if holds_arrays(self.example):
            raise UsageError(f"{self.name} must be {self.expected}, and the file has it as one array.")
        if isinstance(self.example, list) and array.ndim == 1:
            return self.from_text(json.dumps(array.tolist()))
        if array.size != 1 or isinstance(self.example, dict):
            raise UsageError(
                f"{self.name} must be {self.expected}, and the file has an array of shape {list(array.shape)}."
            )
        return self.from_text(str(array.item()))

    def from_numbered(self, entries: Mapping[str, Array]) -> Sequence[Array]:
        """Arrays that are numbered from 0, as the list or tuple that the parameter takes."""
        numbers = [str(number) for number in range(len(entries))]
        if set(entries) != set(numbers):
            raise UsageError(f"{self.name} must be {self.expected}, which numbers them {listed(entries, 8)}.")
        items = [entries[number] for number in numbers]
        return tuple(items) if isinstance(self.example, tuple) else items

    def from_text(self, text: str) -> Any:
        if self.optional and text.lower() in ("none", "null"):
            return None
        if text in self.choices:
            return text
        if isinstance(self.example, str) and self._has_domain:
            raise UsageError(f"Unknown {self.name} {text!r}. {suggestion(text, self.choices)}")
        try:
            return self._parse(text)
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise UsageError(f"{self.name} must be {self.expected}, not {text!r}.") from None

    def _parse(self, text: str) -> Any:
        if isinstance(self.example, bool):
            return _BOOLEANS[text.strip().lower()]
        if self.int_or_float:
            return _parse_int(text) if _WHOLE_NUMBER.fullmatch(text) else float(text)
        if isinstance(self.example, int):
            return _parse_int(text)
        if isinstance(self.example, float):
            return float(text)
        if isinstance(self.example, str):
            return text
        if isinstance(self.example, list) and not holds_arrays(self.example):
            return _parse_list(text, type(self.example[0]))
        if isinstance(self.example, np.ndarray):
            return _parse_array(text)
        raise ValueError("only a file can give it")


class Signature:
    """The parameters of a spec."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.dtypes = sorted(dtypes_of(spec), key=lambda dtype: (dtype != "float32", dtype != "int64"))
        calls = [
            (instance.dtype, instance.arguments(0)) for instance in instances(spec) if instance.case.kind == "value"
        ]
        names = dict.fromkeys(name for _, arguments in calls for name in arguments)
        self.parameters = {name: SpecParameter(spec, name, calls) for name in names}

    def gather(self, stored: Mapping[str, Array], assignments: Sequence[str], warn: Callable[[str], None]) -> Arguments:
        """Every argument, from the file's arrays, --set and the defaults. Arrays keep the dtypes that they came in."""
        given, unused = self._from_file(stored)
        for assignment in assignments:
            name, equals, text = assignment.partition("=")
            if not equals:
                raise UsageError(f"--set takes NAME=VALUE, not {assignment!r}. For example: --set eps=1e-5")
            if name not in self.parameters:
                raise UsageError(f"{self.spec.name} has no argument {name!r}. {suggestion(name, self.parameters)}")
            given[name] = self.parameters[name].from_text(text)

        absent = {name: parameter for name, parameter in self.parameters.items() if name not in given}
        missing = [name for name, parameter in absent.items() if not parameter.optional and parameter.default is None]
        if missing:
            raise UsageError(
                f"{self.spec.name} needs {listed(missing, 12)}, and got {listed([*stored, *given], 12) or 'nothing'}. "
                f"Use --inputs with arrays of these names, or --set NAME=VALUE. It takes: {', '.join(self.parameters)}."
            )
        for key in unused:  # with a misspelt h0, the check would silently be of another call
            within = [name for name in absent if name in re.split(r"[._/]", key)]  # as mean is in running_mean
            hint = suggestion(within[0] if within else key, absent)
            if hint.endswith("?"):
                raise UsageError(
                    f"{self.spec.name} has no argument {key!r}. {hint} Rename it in the file, or remove it."
                )
        if unused:
            warn(f"{self.spec.name} takes no {listed(unused)}, so the check leaves that out.")
        if assumed := [
            f"{name}={parameter.default}" for name, parameter in absent.items() if name not in self.spec.optional
        ]:
            warn(f"Not given, so taken as: {', '.join(assumed)}.")
        arguments = {name: given.get(name, parameter.default) for name, parameter in self.parameters.items()}
        return {name: value for name, value in arguments.items() if value is not None or name not in self.spec.optional}

    def own_dtype(self, arguments: Arguments) -> str:
        """The dtype to run in when none is named: that of the user's arrays, or else the nearest that the spec has."""
        dtypes = [
            _dtype(value)
            for name, value in arguments.items()
            if self.parameters[name].follows_dtype and value is not None
        ]
        given = dtypes[0] if dtypes else None
        if given in self.dtypes:
            return given
        same_kind = [dtype for dtype in self.dtypes if (dtype in FLOATS) == (given in FLOATS)]
        return (same_kind or self.dtypes)[0]

    def in_dtype(self, arguments: Arguments, dtype: str) -> Arguments:
        """The arguments, with each array in the dtype that it has in a case of `dtype`."""
        result = {}
        for name, value in arguments.items():
            parameter = self.parameters[name]
            target = dtype if parameter.follows_dtype else _dtype(parameter.example)
            result[name] = _convert(name, value, target)
        return result

    def converted(self, before: Arguments, after: Arguments) -> list[str]:
        """A phrase such as "x from float64" for each argument that `in_dtype` brought into the case's dtype."""
        phrases = []
        for name in before:
            if self.parameters[name].follows_dtype and _dtype(before[name]) != _dtype(after[name]):
                phrases.append(f"{name} from {_dtype(before[name])}")
        return phrases

    def _from_file(self, stored: Mapping[str, Array]) -> tuple[Arguments, list[str]]:
        """The arguments that the file gives, and the names of its other arrays."""
        given: Arguments = {}
        unused = []
        lists = [name for name, parameter in self.parameters.items() if holds_arrays(parameter.example)]
        dicts = [name for name, parameter in self.parameters.items() if isinstance(parameter.example, dict)]
        for key, array in stored.items():
            nested = _ARRAY_IN_DICT.fullmatch(key)
            if nested and nested[1] in (*dicts, *lists):
                name, entry = nested.groups()
                entries = given.setdefault(name, {})
                if entry in entries:
                    raise UsageError(f"The file has {entry} of {name} twice, after a dot and after a slash. Keep one.")
                entries[entry] = array
            elif key in self.parameters:
                given[key] = self.parameters[key].from_array(array)
            else:
                unused.append(key)
        for name in given.keys() & lists:
            given[name] = self.parameters[name].from_numbered(given[name])
        return given, unused


def _default(spec: Spec, name: str, example: Any) -> Any:
    """The default of the same name in the spec's `inputs` function, if it makes sense for a user's arrays too."""
    declared = inspect.signature(spec.inputs).parameters.get(name)
    default = (
        list(declared.default) if declared and isinstance(declared.default, tuple) else declared and declared.default
    )
    if type(default) is not type(example):
        return None
    numbers = default if isinstance(default, list) else [default]
    sizes = [number for number in numbers if type(number) is int and number not in (0, 1)]
    return None if sizes else default  # a size is only what the cases happen to use


def _parse_int(text: str) -> int:
    """Never by way of a float, which would round it above 2**53."""
    if not _WHOLE_NUMBER.fullmatch(text):
        raise ValueError("not a whole number")
    digits = text.partition(".")[0]
    return int(np.int64(int(digits)))  # OverflowError beyond 64 bits


def _parse_items(text: str) -> Any:
    """A JSON list, whose brackets may be round or left out."""
    return json.loads(text if text.lstrip().startswith("[") else f"[{text.strip().strip('()')}]")


def _parse_list(text: str, item_type: type) -> Any:
    if item_type is str and not text.startswith("["):
        return [text]
    items = _parse_items(text)
    if any(type(item) is not item_type for item in items):
        raise ValueError("an item of another type")
    return items


def _parse_array(text: str) -> Array:
    array = np.array(_parse_items(text))
    if array.dtype.kind not in "biuf":
        raise ValueError("not numbers")
    return array


def _convert(name: str, value: Any, dtype: str | None) -> Any:
    if isinstance(value, dict):
        return {key: _convert(key, item, dtype) for key, item in value.items()}
    if holds_arrays(value):
        return type(value)(_convert(f"{name}/{index}", item, dtype) for index, item in enumerate(value))
    if isinstance(value, np.ndarray):
        return arrays.converted(name, value, dtype or value.dtype.name)
    return value


def _dtype(value: Any) -> str | None:
    """The dtype of an array, or of the first array in a dict, list or tuple."""
    if isinstance(value, dict):
        value = list(value.values())
    items = value if holds_arrays(value) else [value]
    for item in items:
        if isinstance(item, np.ndarray):
            return str(item.dtype.name)
    return None
