"""Validates the OpenAPI document, and values against schemas, from one JSON file of cases."""

import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

cases = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
openapi = cases["openapi"]
validate(openapi)

for schema, value, fits in cases["messages"]:
    Draft202012Validator.check_schema(schema)
    errors = list(Draft202012Validator(schema).iter_errors(value))
    assert (not errors) == fits, (value, errors)

for path, value in cases["answers"]:
    content = openapi["paths"][path]["get"]["responses"]["200"]["content"]
    schema = content["application/json"]["schema"]
    Draft202012Validator({**schema, "components": openapi["components"]}).validate(value)

print(len(cases["messages"]) + len(cases["answers"]), "checked")
