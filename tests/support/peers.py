"""Finding the programs that tests run against, and waiting for them."""

import os
import shutil
import socket
import time

import pytest

from localizer.demo.broker import LOOPBACK, free_port

__all__ = ["LOOPBACK", "find_peer", "free_port", "listening", "require_peer", "wait_for"]

PATIENCE_S = 60.0
IN_CI = os.environ.get("CI", "").lower() not in ("", "0", "false")


def find_peer(name):
    # Debian puts servers in /usr/sbin, which is not on an ordinary user's PATH.
    return shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin")


def require_peer(name):
    """Return the program's path. Without it the test is skipped, or fails in CI."""
    if path := find_peer(name):
        return path
    pytest.skip(f"{name} is not installed")


def wait_for(condition, timeout=PATIENCE_S, what=None):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition}")
        time.sleep(0.02)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
