"""The package's one exception."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from uav_detect.runtime.redaction import redact_secrets


class UavDetectError(Exception):
    """Bad input or a missing resource. The message names the cause and is fit to show a user."""

    def __init__(self, message: str) -> None:
        # Messages quote user input, which may hold a URL with a password at any position.
        super().__init__(redact_secrets(message))


@contextmanager
def prefix_errors(prefix: object) -> Iterator[None]:
    """Put `prefix`, such as a file's path, in front of the message of a UavDetectError."""
    try:
        yield
    except UavDetectError as error:
        raise UavDetectError(f"{prefix}: {error}") from None


@contextmanager
def convert_os_errors(prefix: str) -> Iterator[None]:
    """Raise an OSError as a UavDetectError, with `prefix` in front of the system's reason."""
    try:
        yield
    except OSError as error:
        raise UavDetectError(f"{prefix}: {error.strerror}") from None


def format_name_hint(name: str, known_names: Iterable[str]) -> str:
    """Return the end of a message about an unknown name: the closest known name, or all of them."""
    names = sorted(known_names)
    nearest = get_close_matches(name, names, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(names)}"
