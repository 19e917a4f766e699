"""Lingvo's input pipelines are made for graph mode, so each call builds a graph and runs it in a session."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Callable

import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from .evidence import traced_run

_CONFIG = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1, device_count={"GPU": 0})
_FEEDS = "feeds"  # the collection in which a graph keeps its placeholders, each with its array


@contextmanager
def fresh_graph() -> Iterator[Callable[[Any], Any]]:
    """Yields the function that turns this graph's tensors into arrays."""
    with tf.Graph().as_default(), tf.Session(config=_CONFIG) as session:
        yield lambda fetches: traced_run(session, fetches, dict(tf.get_collection(_FEEDS)))


def graph_input(array: NDArray[Any]) -> tf.Tensor:
    """The array as an input of the graph. Given a constant, the optimiser would run the op where no trace sees it."""
    placeholder = tf.placeholder(array.dtype, array.shape)
    tf.add_to_collection(_FEEDS, (placeholder, array))
    return placeholder
