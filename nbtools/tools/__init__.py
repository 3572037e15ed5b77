"""Everything that runs a function."""
