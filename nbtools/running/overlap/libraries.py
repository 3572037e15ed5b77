"""What a call of something in the tables does to its arguments, and what it gives back."""

from __future__ import annotations

import itertools
import logging
import os
from typing import TYPE_CHECKING

from nbtools.running.overlap import known
from nbtools.running.overlap.known import Gives, Rule
from nbtools.running.overlap.values import (
    NOTHING,
    Arguments,
    Listed,
    Method,
    Own,
    Unknown,
    Value,
    Values,
    classes_of,
    code_among,
    is_the_calls_own,
    library_objects,
)

if TYPE_CHECKING:
    from nbtools.running.overlap.calls import Calls


class LibraryCall:
    """One call of a listed function or method."""

    def __init__(self, calls: Calls, listed: Listed, given: Arguments) -> None:
        self._calls = calls
        self._heap = calls.heap
        self._rule = listed.rule
        self._name = listed.name
        self._given = given

    def run(self) -> Values:
        if not _passes_guard(self._rule, self._given):
            self._heap.object_to(f"it may write with {self._name}")
            return self._calls.call_unknown(self._name, self._given)
        self._note_effects()
        answers = self._call_back()
        self._change_arguments(answers)
        return self._result(answers)

    def _note_effects(self) -> None:
        if self._rule.sends:
            self._heap.object_to(f"it may write over HTTP ({self._name})")
            self._heap.findings.disturbs = True
        if self._rule.files:
            self._heap.read_surroundings("files")
        if self._rule.environment:
            self._heap.meet(os.environ, "os.environ")

    def _call_back(self) -> Values:
        """A library may call the functions that it is given, and any method of an instance."""
        within_reach = self._heap.reach(self._given.all())
        self._calls.instances.use_methods(within_reach)
        callbacks = self._callbacks(within_reach)
        return self._calls.callbacks.call(callbacks, within_reach, self._given.site)

    def _callbacks(self, within_reach: Values) -> Values:
        if self._name in known.ONLY_INSPECT:
            return NOTHING
        if self._rule.gives in (Gives.DERIVED, Gives.ANY):
            return within_reach
        direct = self._given.all()
        if not self._rule.calls_by_position:
            direct = set(itertools.filterfalse(_may_be_data, direct))
        return {*direct, *self._heap.reach(self._given.named())}

    def _change_arguments(self, answers: Values) -> None:
        given = self._given
        if self._rule.changes:
            kept = given.rest()
            if self._rule.merges:
                kept = self._entries(kept) | given.named()
            self._calls.change(given.first(), kept)
        # numpy and pandas put their result into an argument when they are asked to.
        if "inplace" in given.keywords:
            self._calls.change(given.first(), self._parts() | answers)
        if "out" in given.keywords:
            self._calls.change(given.keywords["out"], self._parts() | answers)

    def _result(self, answers: Values) -> Values:
        match self._rule.gives:
            case Gives.NEW:
                return {self._make(answers), *answers}
            case Gives.COPY | Gives.MERGED | Gives.CLONE:
                return {self._copy()}
            case Gives.FILLED:
                return {self._filled()}
            case Gives.ITEM:
                return self._item()
            case Gives.DERIVED | Gives.ANY:
                return self._mixed(answers)
            case Gives.LOGGER:
                return self._heap.meet(logging.root, "a logger")
            case Gives.CLASS:
                return {Unknown("type")}

    def _mixed(self, answers: Values) -> Values:
        arguments = self._given.all()
        if self._rule.gives is Gives.ANY:
            parts = self._heap.reach(arguments | answers)
            return {self._make(parts), *parts}
        parts = self._parts() | answers
        # The result may be a view, through which an argument of the call's own changes.
        return {self._make(parts), *parts, *filter(is_the_calls_own, arguments)}

    def _filled(self) -> Own:
        given = self._given
        values = self._calls.call(given.first(), Arguments((given.site, "factory")))
        contents = values | self._entries(given.rest()) | given.named()
        return self._heap.make(given.site, contents, plain=True)

    def _copy(self) -> Own:
        sources = self._given.first() | self._given.rest()
        if self._rule.gives is Gives.CLONE:
            within = self._heap.reach(sources)
            # Code is not copied, so a deep copy still holds the very same functions.
            copy = self._make(code_among(within))
            self._heap.add(copy.classes, classes_of(within))
            return copy
        if self._rule.gives is Gives.MERGED:
            return self._make(self._entries(sources) | self._given.named(), plain=True)
        # Only a copy of an object of the same type can have a library's methods.
        keeps_type = self._name in ("copy", "values", "keys", "union", "difference")
        copy = self._make(self._heap.items(sources), plain=not keeps_type)
        if self._name == "copy":
            self._heap.add(copy.classes, classes_of(sources))
        return copy

    def _item(self) -> Values:
        given = self._given
        containers = {value for value in given.first() if not _is_client(value)}
        found = {*self._heap.items(containers), *given.rest()}
        found |= given.keywords.get("default", NOTHING) | given.keywords.get("start", NOTHING)
        if self._name in ("min", "max") and given.rest():
            found |= given.first()
        if self._rule.merges:
            # `sum` joins lists.
            return {self._make(self._heap.items(found)), *given.rest(), *given.named()}
        if self._name == "get" and library_objects(given.first()):
            # This may be a client, and the result a response.
            found.add(self._make(NOTHING))
        return found

    def _make(self, contents: Values, plain: bool = False) -> Own:
        made = self._heap.make(self._given.site, contents, plain)
        # It may hold more that was made with it, as a list of pairs or a parsed document does.
        self._heap.add(made.contents, {made})
        made.private = made.private or self._rule.private
        return made

    def _parts(self) -> Values:
        return self._heap.reach(self._heap.items(self._given.all()))

    def _entries(self, sources: Values) -> Values:
        """The values of mappings, or of sequences of pairs."""
        items = self._heap.items(sources)
        return items | self._heap.items(items)


def _passes_guard(rule: Rule, given: Arguments) -> bool:
    if rule.guard is None:
        return True
    return given.written is not None and rule.guard(given.written)


def _may_be_data(value: Value) -> bool:
    """An attribute of an object whose type is not known, such as `response.elapsed`."""
    return isinstance(value, Method) and isinstance(value.receiver, Own)


def _is_client(value: Value) -> bool:
    return isinstance(value, Own) and value.is_client
