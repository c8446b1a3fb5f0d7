"""Loads an object's JSON, which the API server lets nest far deeper than Python's stack allows."""

import json
import re
from itertools import accumulate, takewhile
from typing import Any

from ._errors import PermanentError

MAX_DEPTH = 256

_STEPS = {"{": 1, "[": 1, "}": -1, "]": -1}
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[][{}]')


class InvalidObject(PermanentError):
    def __init__(self, message: str) -> None:
        super().__init__(message, reason="InvalidObject")


def load(text: str, what: object, pointer: str = "") -> Any:
    """`text` is the part of the object `what` at `pointer`."""
    if text.count("{") + text.count("[") > MAX_DEPTH and _depth(text) > MAX_DEPTH:
        path = pointer + _path_to_depth(text)
        raise InvalidObject(f"cannot load {what}: {path} is nested more than {MAX_DEPTH} levels deep")
    return json.loads(text)


def _depth(text: str) -> int:
    outside_strings = "".join(text.replace("\\\\", "").replace('\\"', "").split('"')[::2])
    return max(accumulate(map(_STEPS.__getitem__, filter(_STEPS.__contains__, outside_strings))), default=0)


def _path_to_depth(text: str) -> str:
    """The first few field names on the way to where it is too deep."""
    opened: list[tuple[str, str]] = []
    last_string = ""
    for token in (match[0] for match in _TOKEN.finditer(text)):
        if token in "{[":
            opened.append((token, last_string))
        elif token in "}]":
            opened.pop()
        else:
            last_string = token
        if len(opened) > MAX_DEPTH:
            break
    objects = len(list(takewhile(lambda it: it[0] == "{", opened[:3])))
    return "".join(f"/{json.loads(name)}" for _, name in opened[1 : objects + 1])
