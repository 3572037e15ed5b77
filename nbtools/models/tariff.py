"""Which price a request has: the user's own, none to pay, or the list's."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from urllib.parse import urlsplit

from nbtools.errors import BudgetError
from nbtools.models import price_list
from nbtools.models.endpoint import Endpoint
from nbtools.models.prices import FREE, Price
from nbtools.record import Usage
from nbtools.util import urls


@dataclass(slots=True)
class Tariff:
    """Prices the requests to one endpoint."""

    endpoint: Endpoint
    given: Price | None
    is_keyless: bool
    offers_search: bool

    def price(self, input_tokens: int = 0, when: datetime | None = None) -> Price | None:
        """This may import the price list."""
        own = self._own_price()
        if not self._needs_list(own):
            return own
        endpoint = self.endpoint
        when = when or datetime.now(UTC)
        listed = price_list.find(endpoint.model, endpoint.host, input_tokens, when)
        if own and listed:
            return own._replace(search=listed.search)
        return own or listed

    def priced(self, usage: Usage) -> Usage:
        """The usage of one request, with its cost. This never imports the price list."""
        when = datetime.now(UTC)

        def quote() -> float | None:
            price = self.price(usage.input, when)
            return price.of(usage) if price else None

        if price_list.is_loaded() or not self._needs_list(self._own_price()):
            return replace(usage, cost=quote())
        return usage.deferred(quote)

    def required_price(self, input_tokens: int) -> Price:
        """The price, as a `cost_limit` needs it. Raises BudgetError if it is not known."""
        price = self.price(input_tokens)
        model = f"{self.endpoint.model} at {self.endpoint.host}"
        if price is None:
            raise BudgetError(
                f"No price is known for {model}, so cost_limit cannot be kept, and nothing was "
                "sent. Give the dollars for a million tokens with %chat --price IN,OUT "
                "(price=(IN, OUT) in Python; 0,0 if it is free), or use --token-limit in place "
                f"of the cost limit.{self._about_the_list()}"
            )
        if self.offers_search and price.search is None:
            raise BudgetError(
                f"No price is known for the web searches of {model}, so cost_limit cannot be "
                "kept, and nothing was sent. Give the dollars for one search with "
                f"%chat --price {price.input:g},{price.output:g},search=USD (the same text for "
                "price= in Python), or go on without it: %tools remove web_search"
            )
        return price

    def _own_price(self) -> Price | None:
        if self.given is not None:
            return self.given
        return FREE if self._runs_locally() else None

    def _runs_locally(self) -> bool:
        """Whether this is nbtools' own model, or one on a server such as Ollama or vLLM."""
        endpoint = self.endpoint
        if endpoint.is_local:
            return True
        if endpoint.provider is None or endpoint.provider.needs_key:
            return False
        # Ollama passes these models on to its paid service.
        return self.is_keyless and not endpoint.model.endswith(("-cloud", ":cloud"))

    def _needs_list(self, own: Price | None) -> bool:
        if own is not None and not (self.offers_search and own.search is None):
            return False
        return self._list_applies()

    def _list_applies(self) -> bool:
        """A host that takes no key, or is on this computer, may be free or a proxy that pays."""
        if self.is_keyless or self.endpoint.is_local:
            return False
        return not urls.is_loopback(urlsplit(self.endpoint.url).hostname or "")

    def _about_the_list(self) -> str:
        if self._list_applies() and not price_list.is_installed():
            return ' List prices come with %pip install "ipython-nbtools[prices]" and a restart.'
        return ""
