"""The console's receivers on loopback: a webhook, mosquitto and taky."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree.ElementTree import XMLPullParser

from paho.mqtt import client as mqtt

from testing.processes import Process, wait_until

MOSQUITTO = shutil.which("mosquitto", path=f"{os.getenv('PATH')}:/usr/sbin")
TAKY = os.getenv("TAKY") or shutil.which("taky")


class WebhookReceiver(ThreadingHTTPServer):
    """Answers with `status`, after `gate` is set."""

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _WebhookHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook/s3cret"
        self.status, self.gate = 200, threading.Event()
        self.bodies, self.arrival_times = [], []
        self.gate.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.gate.set()
        self.shutdown()
        self.server_close()

    def list_events(self, kind="incident"):
        return [event for event in map(json.loads, self.bodies) if event["kind"] == kind]


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"<!doctype html>Another site")

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body, status = self.rfile.read(length), self.server.status
        if len(body) < length:  # the console has stopped during the request
            return
        self.server.arrival_times.append(time.time())
        self.server.bodies.append(body)
        self.server.gate.wait()
        with suppress(OSError):
            self.send_response(status)
            self.end_headers()

    def log_message(self, *_):
        pass


def create_certificate(directory):
    """Return a PEM file with a self-signed certificate for 'tak.example' and its key."""
    path, key_path = directory / "certificate.pem", directory / "key.pem"
    options = "-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=tak.example"
    options += " -addext subjectAltName=DNS:tak.example,IP:127.0.0.1"
    command = ["openssl", "req", *options.split(), "-out", path, "-keyout", key_path]
    subprocess.run(command, check=True, capture_output=True)
    path.write_bytes(path.read_bytes() + key_path.read_bytes())
    return path


@contextmanager
def run_mosquitto(directory, port, *extra_lines):
    lines = ["user root", f"listener {port} 127.0.0.1", "allow_anonymous true", *extra_lines]
    (path := directory / "mosquitto.conf").write_text("\n".join(lines) + "\n")
    with Process([MOSQUITTO, "-c", path]) as process:
        wait_until(lambda: " running" in process.output, description="mosquitto")
        yield process


@contextmanager
def subscribe_to_mqtt(port):
    """Yield a list that fills with each message's topic, payload and arrival time."""
    versions, messages = getattr(mqtt, "CallbackAPIVersion", None), []
    client, is_subscribed = mqtt.Client(*[versions.VERSION2] if versions else []), threading.Event()
    client.on_subscribe = lambda *_: is_subscribed.set()
    client.on_message = lambda _c, _d, m: messages.append((m.topic, m.payload, time.time()))
    client.connect("127.0.0.1", port)
    client.subscribe("#", 1)
    client.loop_start()
    try:
        wait_until(is_subscribed.is_set, description="the subscription")
        yield messages
    finally:
        client.disconnect()
        client.loop_stop()


@contextmanager
def run_taky(directory, port, certificate=None):
    """With a `certificate`, it speaks TLS and requires that certificate of its clients."""
    lines = ["[taky]", "bind_ip=127.0.0.1", f"root_dir={directory}", "[cot_server]", f"port={port}"]
    lines += ["[ssl]", f"enabled={bool(certificate)}", f"cert_db={directory}/certificates.txt"]
    lines += [f"{key}={certificate}" for key in ("ca", "cert", "key") if certificate]
    (path := directory / "taky.conf").write_text("\n".join(lines))
    with Process([TAKY, "-c", path], cwd=directory) as process:
        wait_until(lambda: _is_listening(port), description="taky")
        yield process


@contextmanager
def subscribe_to_cot(port, tls_context=None):
    """Yield a list that fills with the event elements that the server relays, and their times."""
    connection, events = socket.create_connection(("127.0.0.1", port)), []
    if tls_context:
        connection = tls_context.wrap_socket(connection, server_hostname="127.0.0.1")

    def read_events():
        parser = XMLPullParser()
        parser.feed("<stream>")
        with suppress(OSError):
            while data := connection.recv(65536):
                parser.feed(data)
                events.extend((e, time.time()) for _, e in parser.read_events() if e.tag == "event")

    threading.Thread(target=read_events, daemon=True).start()
    with connection:
        yield events


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
