"""All that may be wrong with a port of a spec: its known mistakes, and families that any spec has."""

from collections.abc import Iterator

from tensorparity_core.suspects import Hypothesis, Suspect
from tensorparity_specs._spec import Arguments, Mistake, Spec
from tensorparity_specs.internal.suspects import of_arguments, of_results, of_steps
from tensorparity_specs.internal.suspects.edits import Edit, reference_under

__all__ = ["Edit", "Suspect", "known", "lineup", "reference_under"]


def known(mistake: Mistake) -> Suspect:
    topic = "epsilon" if mistake.name.startswith("epsilon") and mistake.name[-1].isdigit() else ""
    return Suspect(mistake.name, mistake.summary, mistake.fix, Edit(mistake=mistake), topic=topic)


def lineup(spec: Spec, arguments: Arguments, dtype: str, assumed: Hypothesis) -> Iterator[Suspect]:
    """The most particular first, since of two that give the same answers the first is named."""
    yield from map(known, (*spec.mistakes, *spec.rare_mistakes))
    yield from of_steps.suspects(reference_under(spec, assumed), arguments, dtype)
    yield from of_arguments.suspects(spec, arguments, dtype)
    yield from of_results.suspects(spec, arguments, dtype)
