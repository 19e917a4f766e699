"""report.schema.json, generated from the model: `python -m tensorparity_reports.results.schema` writes it again."""

import json
from pathlib import Path

import msgspec

from tensorparity_reports.results.model import FORMAT, Report

PATH = Path(__file__).parents[1] / "report.schema.json"


def generate() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Report)}
    schema["$defs"]["Report"]["properties"]["format"] = {"const": FORMAT}
    for definition in schema["$defs"].values():
        for field in definition.get("properties", {}).values():
            # Versions of msgspec differ in where they put null.
            field.get("anyOf", []).sort(key=lambda option: option == {"type": "null"})
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    PATH.write_text(generate())
