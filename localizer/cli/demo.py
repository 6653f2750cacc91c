"""`localizer demo`."""

from typing import Annotated

import typer

from localizer.cli import options
from localizer.cli.console import require_extra, say

_TAG_INTERVAL_S = 0.2
_FIXED_EVERY = 5


def demo(
    duration: options.Duration = None,
    port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, metavar="N", show_default=False, help="The map's port, if it is free."
        ),
    ] = 0,
) -> None:
    """Watch a simulated site get located, with no set-up.

    Runs a broker, simulated nodes, the real daemon and its map, all on loopback.
    """
    require_extra("amqtt", "demo")
    from localizer.cli.live import RangeSender, until_stopped
    from localizer.demo.broker import LOOPBACK, embedded_broker
    from localizer.demo.scoreboard import Scoreboard
    from localizer.demo.site import SITE, demo_daemon, make_simulation
    from localizer.demo.view import open_view
    from localizer.io.mqtt.connection import Connection
    from localizer.io.mqtt.topics import Topics
    from localizer.io.settings import MqttSettings
    from localizer.simulate.live import live_rounds

    simulation = make_simulation()
    topics = Topics(SITE)
    board = Scoreboard(simulation, topics)
    with (
        until_stopped() as interrupted,
        embedded_broker() as broker_port,
        Connection(
            MqttSettings(url=f"mqtt://{LOOPBACK}:{broker_port}"),
            subscriptions=[topics.status, topics.position("+")],
            on_messages=board.hear,
        ) as connection,
        demo_daemon(simulation, broker_port, port) as daemon,
    ):
        say("Starting the daemon. The first time, it compiles for up to a minute.")
        while not board.online:
            if interrupted.wait(0.05):
                return
            daemon.check()
        for name, address in daemon.addresses.items():
            say(f"{name + ':':9}{address}")
        sender = RangeSender(connection, SITE)
        with until_stopped(duration) as stop, open_view(simulation) as show:
            board.start_clock()
            for log in live_rounds(simulation, _TAG_INTERVAL_S, stop, fixed_every=_FIXED_EVERY):
                sender.send(log)
                show(board.score())
                daemon.check()
