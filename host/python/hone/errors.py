"""The one exception that is hone's own."""

from __future__ import annotations


class Error(Exception):
    """A failure, in hone's own words.

    `status` is the command's exit status, or what the library's run returned. `output` is what the command had printed.
    """

    def __init__(self, message: str, status: int | None = None, output: str = "") -> None:
        super().__init__(message)
        self.status, self.output = status, output
