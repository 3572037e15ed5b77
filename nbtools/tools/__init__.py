"""Describing a function to a model, and fitting a model's arguments to it.

A `Tool` (in `tool`) pairs a function with a `Signature` (in `binding`), of which there are three:

- `function_signature` reads one from a Python function, a `parameter` at a time.
- `type_signature` makes one of a type, for structured output.
- `json_signature` takes a ready JSON Schema.

All three put a call through the rules in `reading`, which is the place to start. Its shapes are in
`scalars`, `containers`, `choices` and `wrappers`, and `core_shapes` and `json_shapes` compile them.

The first two need pydantic and the third needs jsonschema. Both are slow to import, so `tool`
imports each kind of signature only when it is first used.
"""
