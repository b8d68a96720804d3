"""Checking that what was read from JSON has the shape that its readers expect."""

from dataclasses import dataclass, field
from types import NoneType
from typing import TypeAlias

Shape: TypeAlias = "tuple[type, ...] | ListOf | MapOf | Record"
"""A tuple lists the types that a plain value may have."""

TEXT = (str,)
TEXT_OR_NULL = (str, NoneType)
WHOLE = (int,)
NUMBER = (float, int)


@dataclass(frozen=True)
class ListOf:
    """A list of like items, which has `length` of them if that is given."""

    item: Shape
    length: int | None = None


@dataclass(frozen=True)
class MapOf:
    """An object with any keys and like values."""

    item: Shape


@dataclass(frozen=True)
class Record:
    """An object whose known keys each have their own shape. It may have other keys too."""

    required: dict[str, Shape] = field(default_factory=dict)
    optional: dict[str, Shape] = field(default_factory=dict)


def check(value: object, shape: Shape, name: str = "its content") -> None:
    """Check a value against a shape.

    Parameters
    ----------
    value : object
        What `json.loads` gave.
    shape : Shape
        What it should be.
    name : str
        What to call the value in a message.

    Raises
    ------
    ValueError
        Naming the first part that is missing or of the wrong type.
    """
    if isinstance(shape, tuple):
        if type(value) not in shape:
            raise ValueError(f"{name} has the wrong type")
    elif isinstance(shape, ListOf):
        if not isinstance(value, list) or shape.length not in (None, len(value)):
            raise ValueError(f"{name} should be a list" + (f" of {shape.length}" if shape.length else ""))
        _check_items(value, shape.item, name)
    elif not isinstance(value, dict):
        raise ValueError(f"{name} should be an object")
    elif isinstance(shape, MapOf):
        _check_items(list(value.values()), shape.item, name)
    else:
        for key, part in (shape.required | shape.optional).items():
            if key in value:
                check(value[key], part, key)
            elif key in shape.required:
                raise ValueError(f"{key} is missing")


def _check_items(items: list[object], shape: Shape, name: str) -> None:
    if isinstance(shape, tuple) and set(map(type, items)).issubset(shape):  # far quicker than a call for each
        return
    for item in items:
        check(item, shape, f"an item of {name}")
