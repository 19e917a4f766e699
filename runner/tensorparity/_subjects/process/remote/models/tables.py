"""Tables of rotary or sinusoidal positions, known by their values in any layout, and built again with another base."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from .memory import Memory
from .recorder import Recorder

_CHECKED = 32  # positions


class PositionTable(NamedTuple):
    axis: int  # of the positions
    rows: Any  # its first ones, flattened
    exponents: Any  # for each column, in [0, 1)
    base: float

    def values(self, positions: Any, base: float, dtype: Any = np.float64) -> Any:
        """Each column stays what it is: an angle, a cosine, or a sine of either sign."""
        frequencies = 1 / (base ** self.exponents.astype(dtype).astype(np.float64)).astype(dtype)
        angles = (positions.astype(dtype)[:, None] * frequencies).astype(np.float64)
        if _holds_angles(self.rows):
            return angles
        return np.where(self.rows[0] == 1, np.cos(angles), np.copysign(1, self.rows[1]) * np.sin(angles))


def read(array: Any) -> PositionTable | None:
    """The table that this array is, if any. A vector of frequencies counts as the angles of position 1."""
    if array.dtype.kind != "f" or array.size < 2 or array.flat[0] not in (0, 1):
        return None
    array = _with_positions(array)
    for axis in (axis for axis, size in enumerate(array.shape) if 1 < size < array.size):
        rows = np.moveaxis(array, axis, 0)[:_CHECKED].astype(np.float64)
        rows = rows.reshape(len(rows), -1)
        if not np.isin(rows[0], (0, 1)).all() or not (np.abs(rows[1]) <= 1).all():
            continue
        waves = np.where(rows[0] == 1, np.arccos(rows[1]), np.arcsin(np.abs(rows[1])))
        frequencies, columns = rows[1] if _holds_angles(rows) else waves, rows.shape[1]
        for repeats, count in itertools.product((1, 2, 4), range(2, min(columns, 4096) + 1)):
            if columns % (repeats * count) or not 1e-9 ** (1 / count) < frequencies[repeats] < 0.5 ** (1 / count):
                continue
            base = float(f"{frequencies[repeats] ** -count:.4g}")
            table = PositionTable(axis, rows, np.arange(columns) // repeats % count / count, base)
            if np.allclose(table.values(np.arange(len(rows)), base), rows, rtol=1e-3, atol=1e-3):
                return table
    return None


def rebuilt(array: Any, base: float) -> Any:
    """Its angles are rounded as they seem to have been at first, since a far position's lose many digits."""
    table = read(array)
    if table is None:
        return array
    rows = np.moveaxis(_with_positions(array), table.axis, 0)
    positions = np.arange(len(rows))

    def error(dtype: Any) -> float:
        return float(np.abs(table.values(positions[-1:], table.base, dtype) - rows[-1].ravel()).sum())

    values = table.values(positions, base, min((np.float32, np.float64), key=error))
    values = np.moveaxis(values.reshape(rows.shape), 0, table.axis)
    return values[1] if array.ndim == 1 else values


def beside_weights(recorder: Recorder, weights: dict[str, Any]) -> dict[str, Any]:
    """The tables that cannot be changed as weights are: complex ones, and constants. Each is its tensor's memory."""
    memory = Memory()
    tensors = {name: tensor for name, tensor in weights.items() if "complex" in str(getattr(tensor, "dtype", ""))}
    tensors.update({f"{layer}.{number}": tensor for number, (layer, tensor) in recorder.constants.items()})
    arrays = {name: recorder.reader.read(tensor, shared=True)[0] for name, tensor in tensors.items()}
    return {name: array for name, array in arrays.items() if read(array) and memory.is_ours(array)}


def _with_positions(array: Any) -> Any:
    return np.stack([np.zeros_like(array), array]) if array.ndim == 1 else array


def _holds_angles(rows: Any) -> bool:
    return bool(rows[0, 0] == 0 and rows[1, 0] == 1)
