"""The one kind of failure that the command and the package expect."""


class CudapoolError(Exception):
    """Something the user can put right, in one line. `status` is for the command to end with."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status
