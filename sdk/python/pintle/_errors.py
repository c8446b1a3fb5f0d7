"""How a handler fails, and how the host does."""


class TemporaryError(Exception):
    """Runs the key again after its back-off, as any other exception does.

    `delay` is the least number of seconds to wait, unless something changes. After `retries` retries
    in a row, the error counts as permanent. `reason` is one word in CamelCase, for the status.
    """

    def __init__(
        self, message: str, *, delay: float | None = None, retries: int | None = None, reason: str = "Failed"
    ) -> None:
        super().__init__(message)
        self.delay = delay
        self.retries = retries
        self.reason = reason


class PermanentError(Exception):
    """Retrying cannot help: the key runs again only when something changes."""

    def __init__(self, message: str, *, reason: str = "Failed") -> None:
        super().__init__(message)
        self.reason = reason


class ApiError(TemporaryError):
    """A call to the host failed.

    `reason` is the server's, such as `Conflict`, or the host's, such as `NotGranted`. `code` is the
    HTTP status if the failure is the API server's answer, and `delay` its `Retry-After`.
    """

    def __init__(self, reason: str, message: str, *, code: int = 0, delay: float | None = None) -> None:
        super().__init__(message, delay=delay, reason=reason)
        self.code = code


class AdmissionError(PermanentError):
    """Refuses a request, with a message for whoever made it. `code` is the HTTP status that they get.

    Any other exception in a hook is a failure, and the manifest's `failurePolicy` decides.
    """

    def __init__(self, message: str = "", code: int = 403) -> None:
        super().__init__(message, reason="Refused")
        self.code = code
