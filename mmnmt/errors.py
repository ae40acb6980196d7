"""The error that stands for a user's mistake, and the limits that raise it."""

MAX_LINE_CHARACTERS = 10_000
MAX_LINE_SUBWORDS = 2_000
MAX_BEAM_SIZE = 1_000
MAX_MODELS = 256


class UserError(ValueError):
    """A mistake in a path, an option or a file. Its message is one line: the cause and the remedy."""


class Interrupted(SystemExit):
    """A signal asked the program to stop. The exit status is the shell's usual one."""

    def __init__(self, signal_number: int, message: str = "interrupted") -> None:
        super().__init__(128 + signal_number)
        self.message = message


def require_range(name: str, value: float, low: float, high: float | None = None) -> None:
    """Refuse a value outside `low..high`, ends included. NaN and infinity are always outside."""
    if not (low <= value < float("inf")) or (high is not None and value > high):
        rule = f"at least {low}" if high is None else f"between {low} and {high}"
        raise UserError(f"{name} must be {rule}, got {value}")
