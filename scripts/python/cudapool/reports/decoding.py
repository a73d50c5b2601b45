"""Checks parsed JSON against the types in model.py, and builds those types from it."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, Callable, Optional, Union, get_args, get_origin, get_type_hints

from .model import KEY_OF_FIELD, Address, Signed

Decoder = Callable[[Any], Any]


class Mismatch(Exception):
    """A value of the wrong shape. `path` grows as the exception leaves each container."""

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.path = path

    def __str__(self) -> str:
        return f"{self.path.lstrip('.')} {self.problem}"


@cache
def decoder_for(wanted: Any) -> Decoder:
    origin, arguments = get_origin(wanted), get_args(wanted)
    if wanted is int:
        return _integer(0, "a whole number from 0 to 2^64")
    if wanted is Signed:
        return _integer(-(2**63), "a 64-bit whole number")
    if wanted is Address:
        return _address()
    if wanted is str:
        return _exactly(str, "a string")
    if wanted is bool:
        return _exactly(bool, "true or false")
    if origin is Union:
        return _nullable(decoder_for(arguments[0]))
    if origin is Mapping:
        return _mapping(decoder_for(arguments[1]))
    if origin is tuple:
        length = None if arguments[-1] is ... else len(arguments)
        return _sequence(decoder_for(arguments[0]), length)
    return _record(wanted)


def _integer(lowest: int, description: str) -> Decoder:
    def decode(value: Any) -> Any:
        if type(value) is not int or not lowest <= value < 2**64:
            raise Mismatch(f"is not {description}")
        return value

    return decode


def _address() -> Decoder:
    decode_number = _integer(0, "a 64-bit address")
    hexadecimal = re.compile(r"0x[0-9a-fA-F]{1,16}")

    def decode(value: Any) -> Any:
        if type(value) is str and hexadecimal.fullmatch(value):
            return int(value, 16)
        return decode_number(value)

    return decode


def _exactly(wanted: type, description: str) -> Decoder:
    def decode(value: Any) -> Any:
        if type(value) is not wanted:
            raise Mismatch(f"is not {description}")
        return value

    return decode


def _nullable(decode: Decoder) -> Decoder:
    return lambda value: None if value is None else decode(value)


def _mapping(decode_value: Decoder) -> Decoder:
    def decode(value: Any) -> Any:
        if type(value) is not dict:
            raise Mismatch("is not an object")
        try:
            return {key: decode_value(item) for key, item in value.items()}
        except Mismatch as mismatch:
            raise Mismatch(f"holds a value that {mismatch.problem}") from None

    return decode


def _sequence(decode_item: Decoder, length: Optional[int]) -> Decoder:
    def decode(value: Any) -> Any:
        if type(value) is not list:
            raise Mismatch("is not a list")
        if length is not None and len(value) != length:
            raise Mismatch(f"does not hold {length} items")
        items = []
        try:
            for item in value:
                items.append(decode_item(item))
        except Mismatch as mismatch:
            raise Mismatch(mismatch.problem, f"[{len(items)}]{mismatch.path}") from None
        return tuple(items)

    return decode


def _record(record: Any) -> Decoder:
    defaults = record._field_defaults
    fields = [
        (name, KEY_OF_FIELD.get(name, name), decoder_for(hint))
        for name, hint in get_type_hints(record).items()
    ]

    def decode(value: Any) -> Any:
        if type(value) is not dict:
            raise Mismatch("is not an object")
        values = []
        for name, key, decode_field in fields:
            if key in value:
                try:
                    values.append(decode_field(value[key]))
                except Mismatch as mismatch:
                    raise Mismatch(mismatch.problem, f".{key}{mismatch.path}") from None
            elif name in defaults:
                values.append(defaults[name])
            else:
                raise Mismatch("is missing", f".{key}")
        return record._make(values)

    return decode
