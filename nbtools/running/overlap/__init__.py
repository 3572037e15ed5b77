"""Decide whether a call may overlap with others.

It may only when all that it can reach is known to be safe. A list of dangers would miss the
connection hidden in an imported module; a list of safe things can only cost speed.

Deciding, and acting on it:

    verdict      the rule, which weighs one tool's findings against what the others can write
    gate, seat   how the rows of a map keep overlapping calls apart from those that disturb them

Reading a tool's code:

    analysis     the findings for one tool, and how they are reached: start here
    findings     what it reads and writes, and the variables that this depends on
    source       a function's syntax tree, if its source compiles to the code that is loaded
    statements   what each kind of statement does
    expressions  what each kind of expression does
    scopes       which variable a name means
    variables    what reading or assigning one does

What the code does to values:

    values       what an expression may be
    heap         what values hold, and what a write to one means
    calls        what calling or changing a value does
    attributes   what reading or setting an attribute does
    instances    making an instance of the user's class, and the methods that run unseen
    callbacks    functions that are handed to a library
    libraries    calls of what the tables list
    known        the tables
    guards       the arguments with which a listed function only reads

Looking at memory:

    recognition  which values stand for an object
    kinds        the classes among a call's arguments
    classes      the user's own classes
    layers       shared data, one level at a time
    reach        what code that cannot be checked could get hold of
    objects      small questions about any object

The analysis is imported only when the first tool is judged.
"""

from nbtools.running.overlap.objects import globals_of
from nbtools.running.overlap.seat import Seat
from nbtools.running.overlap.verdict import Overlap

__all__ = ["Overlap", "Seat", "globals_of"]
