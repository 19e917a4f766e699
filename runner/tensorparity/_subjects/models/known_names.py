"""What the installed loaders know of their frameworks' names. It holds for any model, since ports keep the names."""

import re

from tensorparity._subjects.plugins import registry
from tensorparity._subjects.plugins.declarations import InputRole


def role(name: str) -> InputRole | None:
    """Of an input that can be filled in when a model needs it and the user has none."""
    roles = (item for loader in registry.installed().loaders.values() for item in loader.input_roles.items())
    return next((role for pattern, role in roles if re.search(pattern, name)), None)


def is_quantising(op: str) -> bool:
    patterns = (pattern for loader in registry.installed().loaders.values() for pattern in loader.quantised_ops)
    return any(re.search(pattern, op) for pattern in ("[Qq]uant", *patterns))


def are_distinct(source_output: str, target_output: str) -> bool:
    return any((source_output, target_output) in own.distinct_outputs for own in registry.installed().loaders.values())
