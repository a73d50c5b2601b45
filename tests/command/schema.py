"""Checks reports against docs/report.schema.json."""

import json
import unittest

from tests import harness

try:
    from jsonschema import Draft202012Validator
except ImportError:
    Draft202012Validator = None

needs_jsonschema = unittest.skipUnless(
    Draft202012Validator, "the jsonschema package, version 4 or later, is not installed"
)


def load():
    return json.loads((harness.ROOT / "docs" / "report.schema.json").read_text("utf-8"))


def violations(document):
    """Stricter than the published schema, so that a key cannot go undocumented."""
    schema = load()
    for definition in (schema, *schema["$defs"].values()):
        if "properties" in definition:
            definition["additionalProperties"] = False
    return [
        f"{'/'.join(map(str, error.absolute_path))}: {error.message}"
        for error in Draft202012Validator(schema).iter_errors(document)
    ]
