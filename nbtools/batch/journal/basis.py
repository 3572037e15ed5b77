"""All that the answers of a `map` rest on, as digests under the words that name each part."""

from collections.abc import Sequence

from nbtools.batch.journal import digests
from nbtools.batch.journal.digests import digest
from nbtools.batch.journal.reach import Reach
from nbtools.loop.plan import Plan
from nbtools.models.endpoint import Endpoint
from nbtools.record import Json

SCHEMA = "the schema"
PROMPTS = "the prompts"
_DATA = "the value of "


def of_settings(plan: Plan, endpoint: Endpoint | None) -> dict[str, str]:
    """The parts that no tool can change. How patiently a request is sent is not among them."""
    setup = plan.setup
    parts: dict[str, object] = {
        "the model": endpoint and endpoint.model,
        "the server": endpoint and endpoint.site,
        "the system prompt": setup.system,
        "max_tokens": setup.max_tokens,
        "temperature": setup.temperature,
        "effort": setup.effort,
        "extra_body": setup.extra_body_digest,
        "max_rounds": plan.settings.max_rounds,
        "max_result": plan.settings.max_result,
        "choice": plan.choice,
        SCHEMA: setup.answer.parameters if setup.answer_tool else None,
    }
    for tool in plan.tools:
        if tool.definition.name != setup.answer_tool:
            parts[f"the tool {tool.name}"] = [tool.description, tool.schema, tool.max_result]
    return {name: digest(value) for name, value in parts.items()}


def of_objects(plan: Plan) -> dict[str, str]:
    """The user's code and data, as they are now."""
    reach = Reach(tool.fn for tool in plan.tools)
    parts = {f"the code of {name}": found for name, found in reach.code.items()}
    parts |= {f"{_DATA}{name}": found for name, found in reach.data.items()}
    for name, value in plan.objects.items():
        parts[f"the variable {name}"] = digest(value, digests.pickled)
    return parts


def drift(before: Json, after: Json) -> Json:
    """What differs at a run's end from its start, which was therefore the doing of its tools."""
    names = before.keys() | after.keys()
    return {name: after.get(name) for name in names if before.get(name) != after.get(name)}


def changes(old: Json, new: Json, drifts: Sequence[Json]) -> list[str]:
    """The parts that differ through no doing of the tools."""
    changed = []
    for name in {**old, **new}:
        drifted = [each[name] for each in drifts if name in each]
        # Data that only one of the two has comes with a change of code, or was made by a tool.
        if name.startswith(_DATA) and (drifted or name not in old or name not in new):
            continue
        if new.get(name) not in [old.get(name), *drifted]:
            changed.append(name)
    return changed
