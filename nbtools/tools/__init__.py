"""Describing a function to a model, and fitting a model's arguments to it."""
