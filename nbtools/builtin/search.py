"""The `web_search` tool. It only stands for the provider's own search, and runs nothing here."""

from typing import Any

from nbtools.errors import ConfigError
from nbtools.record import WEB_SEARCH, Definition
from nbtools.tools.function_signature import FunctionSignature
from nbtools.tools.tool import Tool


class _WebSearch(Tool):
    """A tool that takes no flags, since nbtools learns of each search only once it has begun."""

    def flagged(self, *, name: str | None = None, **flags: Any) -> Tool:
        if flags.get("confirm"):
            raise ConfigError(
                "web_search cannot ask for approval: the provider searches within its reply. "
                "Add it without confirm, or write a search tool of your own."
            )
        given = [flag for flag, value in flags.items() if value not in (None, False)]
        if name not in (None, self.name):
            given.append("name")
        if given:
            raise ConfigError(f"web_search runs at the provider, so it takes no {given[0]}.")
        return super().flagged()


def _search(query: str) -> None:
    """Search the web, and cite the sources."""
    raise ConfigError(
        "web_search runs only at the provider, and cannot be run here. "
        "A server that hands it back as an ordinary call has no web search."
    )


web_search: Tool = _WebSearch(_search, WEB_SEARCH, FunctionSignature(_search, WEB_SEARCH))
web_search.builtin = WEB_SEARCH
web_search.definition = Definition(
    WEB_SEARCH, web_search.description, web_search.schema, by_provider=True
)
