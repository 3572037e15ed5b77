"""The magics, and all that they know of cells and notebook files."""
