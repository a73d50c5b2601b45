"""The one kind of failure that the command expects."""


class CommandError(Exception):
    """Something the user can put right, shown as one line. `status` overrides the exit status."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status
