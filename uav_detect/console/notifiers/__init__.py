"""Delivery of events to a webhook, an MQTT broker and a TAK server."""
