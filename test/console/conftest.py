from contextlib import ExitStack

import pytest

from testing.console import ConsoleFixture
from testing.receivers import WebhookReceiver


@pytest.fixture
def start_console(tmp_path, monkeypatch):
    monkeypatch.delenv("UAV_DETECT_PASSWORD", raising=False)
    with ExitStack() as stack:
        yield lambda *site, **parameters: stack.enter_context(
            ConsoleFixture(tmp_path / "data", *site, **parameters)
        )


@pytest.fixture
def console(start_console):
    """A console with one camera, cam0, which has no pose."""
    return start_console()


@pytest.fixture
def webhook():
    with WebhookReceiver() as receiver:
        yield receiver
