"""The HTTP routes."""

import asyncio
import json
import math
from dataclasses import asdict, replace
from typing import Any

from aiohttp import web

from uav_detect.console import export
from uav_detect.console.configuration import parse_configuration, validate_text
from uav_detect.console.console import Console
from uav_detect.console.media.jpeg import serialize_jpeg
from uav_detect.console.records import MARK_CLASSES, Incident, Record
from uav_detect.console.store import RecordQuery, StoreError
from uav_detect.console.web.live import LiveBroadcaster
from uav_detect.console.web.security import (
    RESPONSE_HEADERS,
    STATIC_DIRECTORY,
    AccessControl,
    Handler,
)
from uav_detect.errors import UavDetectError, format_name_hint
from uav_detect.runtime.atomic_write import open_atomic

_MAX_BODY_BYTES, _MAX_IMAGE_BYTES = 2**18, 10_000_000
_MAX_NOTE_LENGTH = 2000
_MAX_PAGE_SIZE, _EXPORT_PAGE_SIZE = 1000, 200
_IMAGE_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


def create_application(
    console: Console, broadcaster: LiveBroadcaster, access: AccessControl
) -> web.Application:
    api = _Api(console)
    application = web.Application(
        middlewares=[access.check_request, _report_errors], client_max_size=_MAX_BODY_BYTES
    )
    application.on_response_prepare.append(_add_headers)
    application.add_routes(
        [
            web.get("/", _get_page),
            web.static("/static", STATIC_DIRECTORY),
            web.post("/login", access.log_in),
            web.get("/api/live", broadcaster.serve_client),
            web.get("/api/state", api.get_state),
            web.get("/api/{kind:incident|fault}s", api.list_records),
            web.get("/api/incidents.{format:csv|geojson}", api.export_incidents),
            web.get("/api/incidents/{id}", api.get_incident),
            web.patch("/api/incidents/{id}", api.edit_incident),
            web.post("/api/{kind:incident|fault}s/{id}/acknowledge", api.acknowledge_record),
            web.get("/api/cameras/{name}/preview.jpg", api.get_preview),
            web.get(r"/api/media/{name:\d[\w-]+(?:\.crop)?\.(?:jpg|mp4|json)}", api.get_media),
            web.get("/api/configuration", api.get_configuration),
            web.put("/api/configuration", api.put_configuration),
            web.get("/api/site-image", api.get_site_image),
            web.put("/api/site-image", api.put_site_image),
        ]
    )
    return application


class _Api:
    def __init__(self, console: Console) -> None:
        self._console, self._store = console, console.store
        self._site_image_path = console.store.path.with_name("site_image")

    async def get_state(self, _: web.Request) -> web.Response:
        return web.json_response(self._console.state)

    async def list_records(self, request: web.Request) -> web.Response:
        kind, query = request.match_info["kind"], _parse_query(request)
        return web.json_response(text=await asyncio.to_thread(self._store.read_json, kind, query))

    async def get_incident(self, request: web.Request) -> web.Response:
        incident = self._find_record(request, "incident")
        (path,) = await asyncio.to_thread(self._store.read_paths, [incident.id])
        clips = list(map(self._console.library.describe_clip, incident.clips))
        return web.json_response(vars(incident) | {"path": path, "clips": clips})

    async def edit_incident(self, request: web.Request) -> web.Response:
        values = await _read_json(request)
        if not isinstance(values, dict) or not values.keys() <= {"mark", "note"}:
            raise UavDetectError("expected an object with the key 'mark', 'note' or both")
        if values.get("mark", "") not in ("", *MARK_CLASSES):
            raise UavDetectError(f"'mark' must be empty or one of {', '.join(MARK_CLASSES)}")
        validate_text("note", values.get("note", ""), 0, _MAX_NOTE_LENGTH)
        incident = self._find_record(request, "incident")
        self._console.edit_record(incident, values)
        clip_names = [clip["name"] for clip in incident.clips]
        await asyncio.wrap_future(self._console.library.update_marks(clip_names))
        return await self.get_incident(request)

    async def acknowledge_record(self, request: web.Request) -> web.Response:
        record = self._find_record(request, request.match_info["kind"])
        self._console.edit_record(record, {"is_acknowledged": True})
        return web.json_response(vars(record))

    async def export_incidents(self, request: web.Request) -> web.StreamResponse:
        query = replace(_parse_query(request), limit=_EXPORT_PAGE_SIZE)
        is_csv = (suffix := request.match_info["format"]) == "csv"
        response = web.StreamResponse(
            headers={
                "Content-Type": "text/csv; charset=utf-8" if is_csv else "application/geo+json",
                "Content-Disposition": f'attachment; filename="incidents.{suffix}"',
            }
        )
        await response.prepare(request)
        header, separator = '{"type": "FeatureCollection", "features": [', ""
        await response.write(
            (export.format_csv([export.CSV_COLUMNS]) if is_csv else header).encode()
        )
        while incidents := await asyncio.to_thread(self._store.read_incidents, query):
            if is_csv:
                text = export.format_csv(map(export.list_csv_values, incidents))
            else:
                text = separator + await asyncio.to_thread(self._format_features, incidents)
            await response.write(text.encode())
            query, separator = replace(query, before=incidents[-1].id), ",\n"
        await response.write_eof(b"" if is_csv else b"]}\n")
        return response

    async def get_preview(self, request: web.Request) -> web.Response:
        """Status 204 means that there is no image, or none newer than the stamp in `after`."""
        if (name := request.match_info["name"]) not in self._console.cameras:
            raise web.HTTPNotFound(text="no such camera")
        image = self._console.request_preview(name)
        if not image or image.stamp == _parse_number("after", request.query.get("after", "-1")):
            return web.Response(status=204)
        return web.Response(body=serialize_jpeg(image), content_type="image/jpeg")

    async def get_media(self, request: web.Request) -> web.FileResponse:
        if not (path := self._console.library.directory / request.match_info["name"]).is_file():
            raise web.HTTPNotFound(text="no such file")
        return web.FileResponse(path)

    async def get_configuration(self, _: web.Request) -> web.Response:
        return web.json_response(asdict(self._console.configuration))

    async def put_configuration(self, request: web.Request) -> web.Response:
        configuration = parse_configuration(await _read_json(request))
        if configuration.revision != self._console.configuration.revision:
            raise web.HTTPConflict(text="the set-up has been changed elsewhere; repeat the edit")
        self._console.save_configuration(configuration)
        return await self.get_configuration(request)

    async def get_site_image(self, _: web.Request) -> web.FileResponse:
        if not self._site_image_path.is_file():
            raise web.HTTPNotFound(text="there is no site image")
        with self._site_image_path.open("rb") as file:
            content_type = _detect_image_type(file.read(16))
        return web.FileResponse(self._site_image_path, headers={"Content-Type": content_type})

    async def put_site_image(self, request: web.Request) -> web.Response:
        data = bytearray()
        async for chunk in request.content.iter_any():
            data += chunk
            if len(data) > _MAX_IMAGE_BYTES:
                raise web.HTTPRequestEntityTooLarge(_MAX_IMAGE_BYTES, len(data))
        _detect_image_type(bytes(data[:16]))
        try:
            with open_atomic(self._site_image_path) as file:
                file.write(data)
        except OSError as error:
            raise StoreError(f"cannot save the site image: {error.strerror}") from None
        return web.json_response({})

    def _find_record(self, request: web.Request, kind: str) -> Any:
        record: Record | None = self._console.journal.find_record(request.match_info["id"])
        if not record or record.kind != kind:
            raise web.HTTPNotFound(text=f"no such {kind}")
        return record

    def _format_features(self, incidents: list[Incident]) -> str:
        paths = self._store.read_paths([incident.id for incident in incidents])
        return ",\n".join(
            json.dumps(export.build_feature(incident, path, self._console.cameras))
            for incident, path in zip(incidents, paths, strict=True)
        )


async def _get_page(_: web.Request) -> web.FileResponse:
    return web.FileResponse(STATIC_DIRECTORY / "index.html")


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(RESPONSE_HEADERS)


@web.middleware
async def _report_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except UavDetectError as error:
        return web.Response(status=507 if isinstance(error, StoreError) else 400, text=str(error))
    except ConnectionError:  # the client has left
        return web.Response(status=400)


async def _read_json(request: web.Request) -> Any:
    try:
        return json.loads(await request.read())
    except (ValueError, RecursionError):
        raise UavDetectError("the request's body is not valid JSON") from None


def _detect_image_type(head: bytes) -> str:
    for signature, content_type in _IMAGE_SIGNATURES.items():
        if head.startswith(signature):
            return content_type
    raise UavDetectError("the site image must be a PNG or JPEG file")


def _parse_number(name: str, text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise UavDetectError(f"'{name}' must be a finite number, not {text!r}")


def _parse_query(request: web.Request) -> RecordQuery:
    defaults, values = vars(RecordQuery()), dict[str, Any]()
    for name, text in request.query.items():
        if name not in defaults:
            raise UavDetectError(f"unknown filter {name!r}; {format_name_hint(name, defaults)}")
        if text and not isinstance(defaults[name], str):
            values[name] = type(defaults[name])(_parse_number(name, text))
        elif text:
            values[name] = validate_text(name, text)
    if not 1 <= (query := RecordQuery(**values)).limit <= _MAX_PAGE_SIZE:
        raise UavDetectError(f"'limit' must be from 1 to {_MAX_PAGE_SIZE}, not {query.limit}")
    return query
