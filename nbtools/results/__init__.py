"""Describing a value to a model: text, tables and images. `describe` is the way in."""
