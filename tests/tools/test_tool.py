"""What can be a tool, and how it is described."""

import functools
import types

import pandas as pd
import pydantic
import pytest

from nbtools import Chat, ConfigError, tool


def distance(lat, lon, radius):
    """How far it is.

    Parameters
    ----------
    radius : int
        In kilometres.

    lat, lon : float
        The place, in degrees.
    """


def in_chinese(lat, lon):
    """距离。

    参数：
        lat、lon (float)：位置
    """


@pytest.mark.parametrize(
    ("fn", "words"), [(distance, "The place, in degrees."), (in_chinese, "位置")]
)
def test_one_entry_may_describe_several_parameters(fn, words):
    properties = tool(fn).schema["properties"]
    assert properties["lat"] == properties["lon"] == {"type": "number", "description": words}
    assert words not in tool(fn).description


def test_a_description_replaces_the_docstring_but_not_its_parameters():
    made = tool(distance, description="Use it for flights.", max_result=900)
    for kept in (made, made.flagged(name="距离"), made.flagged(confirm=True)):
        assert "Use it for flights." in kept.description and kept.max_result == 900
        assert kept.schema == tool(distance).schema
    assert tool(distance).description == "How far it is."


@pytest.mark.parametrize("flags", [{"max_result": 5}, {"max_result": "9000"}, {"description": 5}])
def test_bad_flags_are_named(flags):
    with pytest.raises(ConfigError, match=next(iter(flags))):
        tool(distance, **flags)


def test_a_decorator_without_wraps_is_named():
    def logged(fn):
        def inner(*args, **kwargs):
            return fn(*args, **kwargs)

        return inner

    with pytest.raises(ConfigError, match=r"distance cannot be a tool.*functools.wraps"):
        tool(logged(distance))
    assert tool(functools.wraps(distance)(logged(distance))).name == "distance"


class Shop(pydantic.BaseModel):
    stock: int = 3

    def count(self, item: str):
        """How many there are."""
        return self.stock

    @tool(confirm=True, description="Sell one.")
    def sell(self): ...

    @staticmethod
    def hours(): ...

    @classmethod
    async def owner(cls): ...

    @property
    def alarm(self):
        raise AssertionError("A property was read.")

    def _audit(self): ...

    class Receipt: ...

    model_config = pydantic.ConfigDict(ignored_types=(type(sell),))


def test_an_object_gives_its_public_methods():
    tools = Chat(tools=[Shop(stock=7), distance]).tools
    assert tools.names() == ["count", "sell", "hours", "owner", "distance"]
    assert (tools["count"]("pen"), tools["sell"].confirm, tools["sell"].description) == (
        7,
        True,
        "Sell one.",
    )
    assert [t.timeout for t in tools.add(Shop(), timeout=5)] == [5] * 4
    assert (tools["count"]("pen"), tools["sell"].confirm) == (3, True)


def test_a_module_gives_what_it_defines_or_exports():
    module = types.ModuleType("shop")
    exec(
        "from os import remove\nimport functools\ndef find(): ...\n@functools.cache\ndef cached(): ...\ndef _own(): ...\nclass C: ...",
        vars(module),
    )
    assert Chat(tools=module).tools.names() == ["find", "cached"]
    module.__all__ = ["cached", "C"]
    assert Chat(tools=module).tools.names() == ["cached"]


def test_a_member_replaces_no_other_function():
    tools = Chat(tools=[tool(distance, "hours")]).tools
    with pytest.raises(ConfigError, match="has that name"):
        tools.add(Shop())
    assert tools.names() == ["hours"]


@pytest.mark.parametrize("value", [5, "text", {"a": 1}, pd.DataFrame({"a": [1]}), object()])
def test_data_gives_no_tools(value):
    with pytest.raises(ConfigError, match="mention it"):
        Chat(tools=[value])


def test_a_class_is_not_offered_as_its_constructor():
    with pytest.raises(ConfigError, match=r"pass an instance: Shop"):
        Chat(tools=[Shop])
