"""Outgoing HTTP. A plugin has no sockets, so `urllib.request` and `requests` reach nothing.

Only a reconcile may send, and only to the manifest's `allowedHosts`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict, Unpack

from . import _host
from ._errors import TemporaryError

__all__ = ["RequestOptions", "Response", "get", "post", "request"]


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes = b""
    #: Names are in lower case. The values of a repeated one are joined with commas.
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.body)

    def raise_for_status(self) -> None:
        """Raises `TemporaryError` for a status of 400 or more, with the delay that the server asks for."""
        if self.status >= 400:
            wait = self.headers.get("retry-after", "")
            delay = float(wait) if wait.isdecimal() else None
            raise TemporaryError(f"the server answered {self.status}", delay=delay, reason="HttpError")


class RequestOptions(TypedDict, total=False):
    headers: Mapping[str, str]
    body: bytes
    #: A body to encode, with its content type.
    json: Any
    #: Seconds, for the whole exchange. The default is 10.
    timeout: float
    #: Within `allowedHosts`. The default is true.
    follow_redirects: bool


def request(method: str, url: str, **options: Unpack[RequestOptions]) -> Response:
    """Any status is a response. `ApiError` means that there was none."""
    _host.check_names(options, RequestOptions)
    headers = {name.lower(): value for name, value in options.get("headers", {}).items()}
    body = options.get("body", b"")
    if "json" in options:
        body = json.dumps(options["json"]).encode()
        headers.setdefault("content-type", "application/json")
    bag = _host.bag(options)
    if "timeout" in options:
        bag["timeoutMs"] = _host.millis(options["timeout"])
    status, pairs, content = _host.get().send(method, url, list(headers.items()), body, bag)
    joined: dict[str, str] = {}
    for name, value in pairs:
        joined[name] = f"{joined[name]}, {value}" if name in joined else value
    return Response(status, content, joined)


def get(url: str, **options: Unpack[RequestOptions]) -> Response:
    return request("GET", url, **options)


def post(url: str, **options: Unpack[RequestOptions]) -> Response:
    return request("POST", url, **options)
