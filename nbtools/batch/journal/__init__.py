"""The file from which a `map` goes on after an Interrupt or the kernel's death.

`journal` decides what is restored. `places` finds the file, `file` locks it and appends to it,
and `entries` turns rows into its lines and back. `basis` tells whether a call is still the same,
from the code that `reach` finds and the `digests` of values.
"""
