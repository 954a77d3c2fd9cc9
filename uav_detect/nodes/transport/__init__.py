"""DDS transport and subscriptions."""
