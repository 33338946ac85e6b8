"""The one exception that is hone's own."""


class Error(Exception):
    """A failure, in hone's own words. `status` is the command's exit status, or what the library's run returned."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
