"""A recipe's expressions as Python source."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence

from nbtools.record.recipe import USERS_MODULE, Expression
from nbtools.repeat import source
from nbtools.repeat.scope import Scope
from nbtools.repeat.source import Brackets, Source
from nbtools.tools.names import identifier

_PARTS_OF_A_MENTION = (
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Load),
    *(ast.Constant, ast.Slice, ast.Tuple, ast.List, ast.UnaryOp, ast.USub),
)


class Speller:
    """Spells the expressions of one call. `mention` spells a mention or a result."""

    def __init__(self, scope: Scope, mention: Callable[[str], str]) -> None:
        self._scope = scope
        self._mention = mention

    def spell(self, expression: Expression) -> Source:
        """Raises ValueError or TypeError for what is no expression."""
        match expression:
            case str():
                return source.string(expression)
            case None | int() | float():
                return repr(expression)
            case {"bytes": digits}:
                return repr(bytes.fromhex(digits))
            case {"name": str(name)}:
                return self._mention(name)
            case {"symbol": [str(module), str(name)]}:
                return self._scope.symbol(module, name)
            case {"call": {"symbol": [str(module), str(name)]}, "args": args, "kwargs": dict(kw)}:
                return self.call(self._scope.symbol(module, name), args, kw)
        return self._container(expression)

    def call(
        self, function: str, args: Sequence[Expression], kwargs: Mapping[str, Expression]
    ) -> Source:
        keywords = [source.keyword_argument(key, self.spell(item)) for key, item in kwargs.items()]
        return Brackets(f"{function}(", [*map(self.spell, args), *keywords], ")")

    def _container(self, expression: Expression) -> Source:
        match expression:
            case list(items):
                return Brackets("[", list(map(self.spell, items)), "]")
            case {"tuple": [only]}:
                return f"({source.laid_out(self.spell(only))},)"
            case {"tuple": list(items)}:
                return Brackets("(", list(map(self.spell, items)), ")")
            case {"set": []}:
                return f"{self._scope.symbol('builtins', 'set')}()"
            case {"set": list(items)}:
                return Brackets("{", list(map(self.spell, items)), "}")
            case {"dict": list(pairs)}:
                return Brackets("{", [self._entry(key, item) for key, item in pairs], "}")
        raise ValueError("a value is no expression")

    def _entry(self, key: Expression, item: Expression) -> Source:
        return source.prefixed(f"{source.laid_out(self.spell(key))}: ", self.spell(item))


def as_reference(name: str) -> str:
    """A mention such as `df.price` as it stands. Any other text becomes a plain name."""
    try:
        tree = ast.parse(name, mode="eval").body
    except (SyntaxError, ValueError):
        return source.as_name(identifier(name))
    is_mention = isinstance(tree, ast.Attribute | ast.Subscript)
    if is_mention and all(isinstance(node, _PARTS_OF_A_MENTION) for node in ast.walk(tree)):
        return ast.unparse(tree)
    return source.as_name(identifier(name))


def leaves(value: object) -> Iterator[object]:
    """A piece of JSON and all that it holds, at any depth."""
    pending = [value]
    while pending:
        item = pending.pop()
        yield item
        if isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list):
            pending += item


def users_names(expression: Expression) -> Iterator[str]:
    """The functions, classes and objects of the user's that an expression spells."""
    for item in leaves(expression):
        match item:
            case {"symbol": [module, str(name)]} if module == USERS_MODULE:
                yield name.partition(".")[0]
