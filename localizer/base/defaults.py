"""Defaults that the settings and the command line share."""

INTERVAL_S = 1.0
STALE_AFTER_S = 60.0
