"""Decide whether a call may overlap with others.

It may only when all that it can reach is known to be safe. A list of dangers would miss the
connection hidden in an imported module; a list of safe things can only cost speed.

    verdict     the rule, which weighs one tool's findings against what the others can write
    analysis    the findings for one tool, and how they are reached: start here
    findings    what it reads and writes, and the variables that this depends on
    source      a function's syntax tree, if its source compiles to the code that is loaded
    syntax      what each kind of node does
    scopes      which variable a name means
    values      what an expression may be
    heap        what values hold, and what a write to one means
    calls       what calling or changing a value does
    attributes  what reading or setting an attribute does
    libraries   calls of what the tables list
    known       the tables
    guards      the arguments with which a listed function only reads
    classes     the user's own classes, as they are in memory
    objects     any other objects in memory

All but `verdict` and `objects` are imported when the first tool is judged.
"""

from nbtools.running.overlap.objects import globals_of
from nbtools.running.overlap.seat import Seat
from nbtools.running.overlap.verdict import Overlap

__all__ = ["Overlap", "Seat", "globals_of"]
