"""`localizer run`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        help="The site's settings, in TOML. LOCALIZER_* variables override them.",
    ),
]


def run(config: Config = None) -> None:
    """Serve one site: ranges in over MQTT, positions and metrics out.

    SIGTERM or Ctrl-C saves the state and stops. SIGHUP reads the anchors file again.
    """
    import logging
    import signal

    daemon = None

    def stop(*_: object) -> None:
        if not (daemon and daemon.running):
            os._exit(0)  # there is nothing to save yet, and a compile cannot be interrupted
        daemon.stop()

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGHUP, lambda *_: daemon and daemon.reload())
    # The matrices are small: a pool of BLAS threads would only spin on the gateway's other cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A cycle gives up the GIL at every kernel. Under heavy intake it would wait 5 ms each time.
    sys.setswitchinterval(0.0005)

    from localizer.io.settings import load_settings

    settings = load_settings(config)

    from localizer.service.logs import log_to_stderr

    log_to_stderr()  # first, since importing the kernels may have something to say

    from localizer.service.daemon import Daemon, DaemonError

    daemon = Daemon(settings, after_compile=_start_afresh)
    try:
        daemon.run()
    except DaemonError as error:
        logging.critical("Giving up, because %s.", error)
        os._exit(1)
    os._exit(0)  # a normal exit would wait for a cold start that is still running on its thread


def _start_afresh() -> None:
    """The compiler keeps 100 MB that a process which loads its results never needs."""
    if not os.environ.get("LOCALIZER_COMPILED"):  # once, in case the cache could not be written
        os.execve(
            sys.executable,
            [sys.executable, *sys.orig_argv[1:]],
            {**os.environ, "LOCALIZER_COMPILED": "1"},
        )
