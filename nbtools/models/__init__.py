"""Everything that reaches a model."""
