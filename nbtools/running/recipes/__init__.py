"""Note how each call could be made again. `nbtools.repeat` writes the cell from these notes."""
