"""Name the tool that a refusal knows only by its place in the request, as in `tools.14`."""

import re

from nbtools.record import Round

_PLACE = re.compile(
    r"(?:\btools|function_?declarations)(?:\.|\[|['\"], ?)(\d{1,5})\b", re.IGNORECASE
)


def refused_tool(message: str, round: Round) -> str:
    """What to do about the tool to which the message points, or nothing."""
    places = _PLACE.findall(message)
    if not places or round.live.exchange is None:
        return ""
    # The list that was sent may be narrower than the turn's, or have more from `extra_body`.
    sent = round.request.get("tools")
    # Gemini nests its functions in one tool, so the innermost place is the one that counts.
    place = int(places[-1] if "declarations" in message.lower() else places[0])
    if not isinstance(sent, list) or place >= len(sent) or not isinstance(sent[place], dict):
        return ""
    fields = sent[place].get("function", sent[place])
    name = fields.get("name") or fields.get("type")
    return f"That is the tool {name}. Change or remove it; `%tools schema` shows what is sent."
