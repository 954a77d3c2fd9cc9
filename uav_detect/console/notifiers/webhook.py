"""Events as JSON in HTTP POST requests."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp

from uav_detect.console.notifiers.base import (
    TIMEOUT_S,
    DeliveryError,
    Event,
    Notifier,
    create_tls_context,
    parse_url,
)
from uav_detect.console.parameters import ConsoleParameters
from uav_detect.console.store import Message, Store

# These refuse one message's content. Retrying it indefinitely would block all later ones.
_CONTENT_ERROR_STATUSES, _MAX_CONTENT_ERROR_COUNT = (400, 409, 413, 422), 10


class WebhookNotifier(Notifier):
    name = "webhook"

    def __init__(self, parameters: ConsoleParameters, store: Store) -> None:
        super().__init__(store)
        self._url = parse_url("webhook_url", parameters.webhook_url, ("http", "https")).geturl()
        self._tls_context = create_tls_context(parameters.ca_file)
        self._content_error_count = 0

    def encode_event(self, event: Event) -> list[tuple[str, bytes]]:
        return [("", event.json)]

    @asynccontextmanager
    async def open_connection(self) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls_context),
            timeout=aiohttp.ClientTimeout(total=TIMEOUT_S),
            headers={"Content-Type": "application/json"},
        ) as self._session:
            yield

    async def send_messages(self, messages: list[Message]) -> None:
        request = self._session.post(self._url, data=messages[0].payload, allow_redirects=False)
        try:
            async with request as response:
                status = response.status
        except aiohttp.ClientConnectorError as error:
            raise error.__cause__ or error from None
        except aiohttp.ClientError as error:  # its text may quote the URL
            raise DeliveryError(type(error).__name__) from None
        if not 200 <= status < 300:
            self._content_error_count += status in _CONTENT_ERROR_STATUSES
            if self._content_error_count < _MAX_CONTENT_ERROR_COUNT:
                raise DeliveryError(f"HTTP status {status}")
            logging.getLogger(__name__).warning(
                "dropping a message that webhook_url keeps refusing with HTTP status %d", status
            )
        self._content_error_count = 0
