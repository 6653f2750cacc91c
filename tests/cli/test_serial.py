"""Boards are played on pseudo-terminals, from lines in the style of each firmware."""

import math
import os
import pty
import select
import signal
import threading
import tty
from pathlib import Path

from localizer.io.devices.board import Board
from localizer.io.devices.formats import FORMATS
from tests.support.client import Client
from tests.support.daemon import DaemonProcess
from tests.support.peers import PATIENCE_S, wait_for

CORNERS = {"0B41": (0, 0), "7C2E": (11, 1), "91D5": (10, 8), "1A3F": (1, 9)}
ANCHORS = CORNERS | {f"anchor{number}": place for number, place in enumerate(CORNERS.values())}


def report(name, place, count=0):
    ranges = {anchor: math.dist(place, corner) for anchor, corner in CORNERS.items()}
    items = ranges.items()
    centimetres = ",".join(f"{100 * r:.0f}" for r in ranges.values())
    return {
        "lec": "DIST,4"
        + "".join(f",AN{i},{a},0.00,0.00,0.00,{r:.2f}" for i, (a, r) in enumerate(items)),
        "les": " ".join(f"{a}[0.00,0.00,0.00]={r:.2f}" for a, r in items) + " ",
        "dw1000": "\r\n".join(
            f"from: {a}\t Range: {r:.2f} m\t RX power: -71.85 dBm" for a, r in items
        ),
        "makerfabs-links": '{"links":['
        + ",".join(f'{{"A":"{a}","R":"{r:.1f}"}}' for a, r in items)
        + "]}",
        "mauwb": f"AT+RANGE=tid:7,mask:0F,seq:{count % 256},range:({centimetres},0,0,0,0),"
        "ancid:(0,1,2,3,-1,-1,-1,-1)",
    }[name] + "\r\n"


class FakeBoard:
    """Appears at `path` while it is plugged in, as under /dev/serial/by-id."""

    def __init__(self, path):
        self.path = Path(path)
        self.typed = b""
        self.plug()

    def plug(self):
        self._board, self._port = pty.openpty()
        tty.setraw(self._port)
        self.path.symlink_to(os.ttyname(self._port))

    def unplug(self):
        self.path.unlink()
        os.close(self._board)
        os.close(self._port)

    def print(self, text):
        os.write(self._board, text.encode("latin-1"))

    def was_sent(self, text):
        while select.select([self._board], [], [], 0)[0]:
            self.typed += os.read(self._board, 100)
        return text.encode() in self.typed


def test_each_format_ends_in_a_position_on_the_broker(tmp_path, spawn, broker):
    places = {name: (2 + number, 6 - number) for number, name in enumerate(FORMATS)}
    ids = {name: name for name in FORMATS} | {"mauwb": "tag7"}
    boards = {name: FakeBoard(f"tty-{name}") for name in FORMATS}
    with (
        DaemonProcess(tmp_path, broker, ANCHORS),
        Client(broker, "localizer/lab/positions/+") as client,
    ):
        to = f"--url {broker.url} --site lab"
        readers = [spawn(f"publish {to} --serial tty-{n} --format {n} --id {n}") for n in FORMATS]
        wait_for(lambda: all("Reading" in reader.said() for reader in readers))
        counts = iter(range(10**6))

        def all_placed():
            for name, board in boards.items():
                board.print(report(name, places[name], next(counts)))
            found = client.positions()
            return all(
                (fix := found.get(ids[name], {})).get("status") == "located"
                and math.dist((fix["x"], fix["y"]), place) < 0.15
                for name, place in places.items()
            )

        assert wait_for(all_placed)
    for board in boards.values():
        board.unplug()


def test_a_board_is_woken_and_survives_noise_splices_and_unplugging(spawn, broker):
    board, line = FakeBoard("tty"), report("lec", (3, 2))
    with Client(broker, "localizer/lab/ranges/t1") as client:
        reader = spawn(f"publish --url {broker.url} --site lab --serial tty --format lec --id t1")
        wait_for(lambda: board.was_sent("\r\rlec\r"))
        board.print("\xff\x00\r\ndwm> lec\r\n" + line[:40] + line + "x" * 9000 + "\r\n" + line[:30])
        board.print(line[30:])
        wait_for(lambda: client.heard)
        board.unplug()
        wait_for(lambda: "Lost tty" in reader.said())
        board.plug()
        wait_for(lambda: "tty is back" in reader.said())
        board.print(line)
        wait_for(lambda: len(client.heard) == 2)
    reader.send_signal(signal.SIGTERM)
    assert reader.wait(PATIENCE_S) == 0
    assert "t1 hears 0B41 at 3.61 m" in reader.said()
    assert "Sent 8 ranges. Skipped 1 damaged line." in reader.said()
    board.unplug()


def test_a_wrong_format_is_told_the_right_one(monkeypatch):
    monkeypatch.setattr("localizer.io.devices.board._HINT_AFTER_S", 0.0)
    fake, said, stop = FakeBoard("tty"), [], threading.Event()
    board = Board("tty", 115200, "dw1000", "t1", lambda text: (said.append(text), stop.set()))
    line = report("mauwb", (3, 2))
    fake.print(line)
    wait_for(lambda: board._port.in_waiting == len(line))
    assert list(board.readings(stop)) == []
    assert said == ["The board's lines are not dw1000. Try --format mauwb."]
    fake.unplug()


def test_a_mauwb_board_is_found_at_its_other_speed(monkeypatch):
    fake, stop = FakeBoard("tty"), threading.Event()
    board = Board("tty", None, "mauwb", "", print)

    def read(_):  # a pseudo-terminal has no speed, so the garbling is done here
        return report("mauwb", (3, 2)).encode() if board._port.baudrate == 250000 else b"\xf8\n"

    monkeypatch.setattr(board._port, "read", read)
    monkeypatch.setattr("localizer.io.devices.board._TRY_BAUD_S", 0.05)
    assert next(board.readings(stop)).sources[0] == "tag7"
    assert board._port.baudrate == 250000
    fake.unplug()
