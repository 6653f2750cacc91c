"""Formats and peers: files, serial boards, MQTT, settings, saved state, metrics and plots."""
