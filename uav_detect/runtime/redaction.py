"""Locating passwords, stream keys and path tokens in source strings and messages."""

import logging
import re
import sys
import threading
import traceback
from collections.abc import Callable

REDACTED = "***"
VARIABLE_PATTERN = re.compile(r"\$\{(\w+)\}")
# Matches up to the last @, because users leave @, / and # unescaped and mistype or omit the scheme.
USERINFO_PATTERN = re.compile(
    r"""(:/+[^:/\s]*:|(?:^|(?<=['"]))(?!\w+:['"\s])[a-zA-Z][\w.-]*:(?!/))(.+)(?=@)""", re.DOTALL
)
# A URL that YAML or a shell has cut before its @: what follows the colon is not a port.
_CUT_USERINFO_PATTERN = re.compile(
    r"""(://[^:/@\s\[]*:)(?!\$\{|\d*(?:[/?\s'",;:)]|$))([^@\s'"]+)(?![^\s'"])"""
)
# Recorders take the password in the path or query, and GStreamer as an element property.
_NAMED_SECRET_PATTERN = re.compile(
    r"((?:pass?(?:word|wd|phrase)?|pwd?|token|secret|key|auth|sig(?:nature)?|streamid)\s*=\s*)"
    r"""("[^"]*"|'[^']*'|[^&\s]+)""",
    re.IGNORECASE,
)
# RTMP URLs end in /application/stream_key.
_STREAM_KEY_PATTERN = re.compile(r"""(\brtmp\w*://[^/\s]+/[^\s?'"]+/)([^/\s?'":]+)""", re.I)
_URL_PATH_PATTERN = re.compile(r"""(://[^/?\s]+)([/?][^\s'"]*)""")
_PATH_SEGMENT_PATTERN = re.compile(r"\$\{\w+\}|[\w+%~-]+")
_TOKEN_RUN_PATTERN = re.compile(r"[a-zA-Z\d]{20}|(?=[a-zA-Z]*\d)(?=\d*[a-zA-Z])[a-zA-Z\d]{12}")
_CLASS_CHANGE_PATTERN = re.compile(r"(?=[a-z][A-Z\d]|[A-Z]\d|\d[a-zA-Z])")
_MIN_TOKEN_CLASS_CHANGES = 4  # Reolink's 'h264Preview_01_main' has two


def redact_secrets(text: str) -> str:
    """Return `text` with each secret replaced by ***. A ${VAR} reference is not a secret."""
    return replace_secrets(text, lambda _: REDACTED)


def redact_url(url: str) -> str:
    """Return only the scheme, host and port: a webhook's whole path is its secret."""
    if not url or VARIABLE_PATTERN.fullmatch(url):
        return url
    if match := re.fullmatch(r"(\w+://[\w.\[\]-]+(?::\d+)?)(/[^@]*)?", url):
        return match[1] + (f"/{REDACTED}" if match[2] else "")
    return REDACTED


def replace_secrets(text: str, get_replacement: Callable[[str], str]) -> str:
    """Return `text` with each secret replaced by `get_replacement(secret)`."""

    def replace_value(match: re.Match[str]) -> str:
        is_reference = VARIABLE_PATTERN.fullmatch(match[2])
        return match[0] if is_reference else match[1] + get_replacement(match[2])

    def replace_token(match: re.Match[str]) -> str:
        return get_replacement(match[0]) if _is_token(match[0]) else match[0]

    def replace_path_tokens(match: re.Match[str]) -> str:
        return match[1] + _PATH_SEGMENT_PATTERN.sub(replace_token, match[2])

    text = USERINFO_PATTERN.sub(replace_value, text)
    if ":/" not in text:
        return text
    text = _CUT_USERINFO_PATTERN.sub(replace_value, text)
    text = _NAMED_SECRET_PATTERN.sub(replace_value, text)
    text = _STREAM_KEY_PATTERN.sub(replace_value, text)
    return _URL_PATH_PATTERN.sub(replace_path_tokens, text)


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _redact_lines(super().format(record))


def format_exception(error: BaseException) -> str:
    """Return the traceback of `error`, with secrets redacted."""
    return _redact_lines("".join(traceback.format_exception(error)))


def redact_uncaught_exceptions() -> None:
    """Make this process print tracebacks with secrets redacted. Only an entry point calls it."""

    def print_exception(error: BaseException | None) -> None:
        sys.stderr.write(format_exception(error) if error else "")

    sys.excepthook = lambda _type, error, _traceback: print_exception(error)
    threading.excepthook = lambda arguments: print_exception(arguments.exc_value)


def _redact_lines(text: str) -> str:
    return "\n".join(map(redact_secrets, text.split("\n")))


def _is_token(segment: str) -> bool:
    """Return whether a path segment or query value looks generated rather than named."""
    return not VARIABLE_PATTERN.fullmatch(segment) and bool(
        _TOKEN_RUN_PATTERN.search(segment)
        or len(_CLASS_CHANGE_PATTERN.findall(segment)) >= _MIN_TOKEN_CLASS_CHANGES
    )
