from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import partial, wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal, NewType, Optional, TypedDict

import pytest
from typing_extensions import NotRequired

from gateway_sdk import Context, ToolContext
from gateway_sdk.errors import ProtocolError
from gateway_sdk.schema.annotations import shape_of
from gateway_sdk.schema.signature import Signature

if TYPE_CHECKING:
    from decimal import Decimal

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


class Unit(Enum):
    CELSIUS = "c"
    KELVIN = "k"


class Filter(TypedDict):
    tag: str
    limit: NotRequired[int]


@dataclass
class Place:
    city: Annotated[str, "Its name"]
    unit: Unit = Unit.CELSIUS
    tags: list[str] = field(default_factory=list)

    def __post_init__(self):
        if not self.city:
            raise ValueError("the city is empty")


@dataclass
class Tree:
    branches: list[Tree]


UNIT = {"type": "string", "enum": ["c", "k"]}


@pytest.mark.parametrize(
    ("annotation", "schema", "given", "converted"),
    [
        (str, STRING, "a", "a"),
        (int, INTEGER, 2.0, 2),
        (float, {"type": "number"}, 2, 2.0),
        (bool, {"type": "boolean"}, True, True),
        (Any, {}, [1], [1]),
        (NewType("Name", str), STRING, "a", "a"),
        (list, {"type": "array", "items": {}}, [1], [1]),
        (Sequence[Unit], {"type": "array", "items": UNIT}, ["k"], [Unit.KELVIN]),
        (tuple[int, ...], {"type": "array", "items": INTEGER}, [1], (1,)),
        (set[int], {"type": "array", "items": INTEGER}, [1], {1}),
        (dict, {"type": "object"}, {"a": 1}, {"a": 1}),
        (dict[str, int], {"type": "object", "additionalProperties": INTEGER}, {"a": 1}, {"a": 1}),
        (Literal["a", "b"], {"type": "string", "enum": ["a", "b"]}, "b", "b"),
        (Literal[1, True], {"enum": [1, True]}, True, True),
        (Optional[int], {"anyOf": [INTEGER, {"type": "null"}]}, None, None),  # noqa: UP045
        (int | Unit, {"anyOf": [INTEGER, UNIT]}, "c", Unit.CELSIUS),
        (Annotated[int, "How many"], INTEGER | {"description": "How many"}, 1, 1),
        (
            Filter,
            {
                "type": "object",
                "properties": {"tag": STRING, "limit": INTEGER},
                "required": ["tag"],
            },
            {"tag": "a"},
            {"tag": "a"},
        ),
        (
            Place,
            {
                "type": "object",
                "properties": {
                    "city": STRING | {"description": "Its name"},
                    "unit": UNIT | {"default": "c"},
                    "tags": {"type": "array", "items": STRING},
                },
                "required": ["city"],
            },
            {"city": "Oslo", "unit": "k"},
            Place("Oslo", Unit.KELVIN),
        ),
    ],
)
def test_a_type_gives_a_schema_and_a_python_value(annotation, schema, given, converted):
    shape = shape_of(annotation)
    value = shape.convert(given)
    assert (shape.schema, value, type(value)) == (schema, converted, type(converted))


def forecast(ctx: ToolContext, places: list[Place], days: int = 3) -> Decimal:
    """Forecast the weather.

    Args:
        places: Where to look,
            for example: Oslo.
        days (int): How far ahead.

    Returns:
        Degrees.
    """


def test_a_signature_and_its_docstring_describe_a_tool():
    signature = Signature(forecast, convert=True)
    properties = signature.schema["properties"]
    assert signature.description == "Forecast the weather.\n\nReturns:\n    Degrees."
    assert signature.context_parameter == "ctx"
    assert signature.schema["required"] == ["places"]
    assert list(properties) == ["places", "days"]
    assert properties["places"]["description"] == "Where to look, for example: Oslo."
    assert properties["days"] == INTEGER | {"description": "How far ahead.", "default": 3}


def test_wrapped_and_partial_functions_keep_their_signature():
    wrapped = wraps(forecast)(lambda *args, **kwargs: None)
    for function in (wrapped, partial(forecast, days=3)):
        assert Signature(function, convert=True).schema == Signature(forecast, convert=True).schema


def test_null_means_absent_and_unknown_arguments_are_dropped():
    arguments = Signature(forecast, convert=True).bind({"places": [], "days": None, "other": 1})
    assert arguments == {"places": []}


def test_a_tool_with_its_own_schema_gets_arguments_as_they_came():
    def search(when: bytes, ctx: Context | None = None, **others): ...

    signature = Signature(search, convert=False)
    assert signature.context_parameter == "ctx"
    assert signature.bind({"when": "now", "from": 1}) == {"when": "now", "from": 1}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({}, "`places` is missing"),
        ({"places": [], "days": True}, "`days` must be of type integer, not boolean"),
        ({"places": [{"city": "a", "unit": "f"}]}, '`places.0.unit` must be one of ["c","k"]'),
        ({"places": [{"city": ""}]}, "`places.0` is invalid: the city is empty"),
    ],
)
def test_a_bad_argument_is_named(args, message):
    with pytest.raises(ProtocolError) as refusal:
        Signature(forecast, convert=True).bind(args)
    assert str(refusal.value) == f"the argument {message}"


def takes_bytes(data: bytes): ...
def takes_tree(tree: Tree): ...
def takes_undefined(price: Decimal): ...
def takes_positional(*words: str): ...


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (takes_bytes, "`data`, bytes has no JSON form; use a JSON type, or pass input_schema"),
        (takes_tree, "`tree`, Tree contains itself"),
        (takes_undefined, "'Decimal' is not defined; define it at module level"),
        (takes_positional, "`words` is positional"),
    ],
)
def test_an_unusable_signature_is_refused(function, message):
    with pytest.raises(TypeError, match=message):
        Signature(function, convert=True)
