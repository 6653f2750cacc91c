"""One small parser for each board's lines.

Bytes get lost on a serial port, which joins the start of one line to the end of another. So a
parser takes a line only if all of it has the right shape, down to the number of decimals.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

# A source, a target and a range. `Board` makes a RangeLog of them: `--help` imports this module,
# so it must do without numpy.
Row = tuple[str, str, float]
# Given a line and the id of the board that printed it. None means that the line is not whole.
Parser = Callable[[str, str], list[Row] | None]

_FIXED = r"-?\d+\.\d\d"
_XYZ = ",".join([rf"(?:{_FIXED}|-?nan)"] * 3)
_LEC_ITEM = rf",AN\d+,([0-9A-F]{{4}}),{_XYZ},({_FIXED})"
_LES_ITEM = rf"([0-9A-F]{{4}})\[{_XYZ}\]=({_FIXED})"
_LINK_ITEM = r'\{"A":"([0-9A-F]{1,4})","R":"(-?\d+\.\d)"\}'


def parse_lec(line: str, board: str) -> list[Row] | None:
    """`DIST,1,AN0,0B41,0.00,0.00,2.00,3.74[,POS,2.33,2.70,1.00,72]`"""
    whole = re.fullmatch(rf"(?:dwm> )*DIST,(\d+)(?:{_LEC_ITEM})*(?:,POS,{_XYZ},\d+)?", line)
    items = re.findall(_LEC_ITEM, line)
    if not whole or int(whole[1]) != len(items):
        return None
    return _positive(board, items)


def parse_les(line: str, board: str) -> list[Row] | None:
    """`0B41[0.00,0.00,2.00]=3.74 7C2E[6.00,0.00,2.00]=4.69[ le_us=2576 est[2.33,2.70,1.00,72]]`"""
    estimate = rf"le_us=\d+ +est\[{_XYZ},\d+\]"
    if not re.fullmatch(rf"(?:dwm> )*(?:{_LES_ITEM}(?: +|$))+(?:{estimate})?", line):
        return None
    return _positive(board, re.findall(_LES_ITEM, line))


def _positive(board: str, items: list[tuple[str, str]]) -> list[Row]:
    return [(board, peer, float(metres)) for peer, metres in items if float(metres) > 0]


def parse_dw1000(line: str, board: str) -> list[Row] | None:
    """`from: A3F\\t Range: 4.27 m\\t RX power: -71.85 dBm`"""
    power = rf"\s+RX power: (?:{_FIXED}|-?inf|nan|ovf) dBm"
    whole = re.fullmatch(rf"from: ([0-9A-F]{{1,4}})\s+Range: ({_FIXED}) m(?:{power})?", line)
    return [(board, whole[1], float(whole[2]))] if whole else None


class MakerfabsLinks:
    """`{"links":[{"A":"A3F","R":"4.3"},{"A":"2B71","R":"6.0"}]}`

    The sketch smooths each range from a start of 0, so a new link reads short for a while.
    """

    SETTLING_REPORTS = 11

    def __init__(self) -> None:
        self._reports: dict[str, int] = {}

    def __call__(self, line: str, board: str) -> list[Row] | None:
        if not re.fullmatch(rf'\{{"links":\[(?:{_LINK_ITEM}(?:,{_LINK_ITEM})*)?\]\}}', line):
            return None
        rows = _positive(board, re.findall(_LINK_ITEM, line))
        self._reports = {peer: self._reports.get(peer, 0) + 1 for _, peer, _ in rows}
        return [row for row in rows if self._reports[row[1]] > self.SETTLING_REPORTS]


class MaUwb:
    """`AT+RANGE=tid:5,mask:12,seq:148,range:(0,356,0,0,1024,0,0,0)[,rssi:(...)][,ancid:(...)]`

    The vendor's positioning sketch prints `{"id":5,"range":[0,356,0,0,1024,0,0,0]}` instead.
    Tags and anchors are numbered apart, so they become `tag5` and `anchor9`.
    """

    _FIELD = r"([A-Za-z]+):(\([-\d.,]*\)|[-\w.]+)"
    _JSON = r'\{"id":(\d{1,5}),"range":\[(-?\d{1,7}(?:,-?\d{1,7}){7})\]\}'

    def __init__(self) -> None:
        self._last: dict[int, str] = {}  # each tag's latest seq

    def __call__(self, line: str, board: str) -> list[Row] | None:
        if whole := re.fullmatch(self._JSON, line.replace(" ", "")):
            ranges = enumerate(map(int, whole[2].split(",")))
            return [(f"tag{int(whole[1])}", f"anchor{n}", cm / 100) for n, cm in ranges if cm > 0]
        if not re.fullmatch(rf"AT\+RANGE={self._FIELD}(?:,{self._FIELD})*", line):
            return None
        pairs = re.findall(self._FIELD, line)
        fields = dict(pairs)
        # Every firmware ends with one of these. Without, `ancid` may have been cut off.
        if len(fields) != len(pairs) or fields.keys().isdisjoint(("rssi", "ancid")):
            return None
        try:
            tag, mask, seq = int(fields["tid"]), int(fields["mask"], 16), fields["seq"]
            centimetres = _eight(fields["range"])
            anchors = _eight(fields.get("ancid", "(0,1,2,3,4,5,6,7)"))
        except (KeyError, ValueError):
            return None
        if not 0 <= tag < 2**16:
            return None
        if self._last.get(tag) == seq:
            return []
        self._last[tag] = seq
        return [
            (f"tag{tag}", f"anchor{anchors[slot]}", centimetres[slot] / 100)
            for slot in range(8)
            if mask >> slot & 1 and centimetres[slot] > 0 and anchors[slot] >= 0
        ]


def _eight(text: str) -> list[int]:
    if not re.fullmatch(r"\(-?\d{1,7}(?:,-?\d{1,7}){7}\)", text):
        raise ValueError(text)
    return [int(value) for value in text[1:-1].split(",")]


@dataclass(frozen=True, kw_only=True)
class Format:
    """How to read one kind of board."""

    new_parser: Callable[[], Parser]
    sign: str  # text that marks a line as meant to hold ranges, so that its loss is counted
    names_its_source: bool = False
    bauds: tuple[int, ...] = (115200,)  # those that its firmwares use
    command: str | None = None  # what starts the lines in a DWM1001's shell


FORMATS = {
    "lec": Format(new_parser=lambda: parse_lec, sign=",AN", command="lec"),
    "les": Format(new_parser=lambda: parse_les, sign="]=", command="les"),
    "dw1000": Format(new_parser=lambda: parse_dw1000, sign="Range:"),
    "makerfabs-links": Format(new_parser=MakerfabsLinks, sign='"R":'),
    "mauwb": Format(new_parser=MaUwb, sign="range", names_its_source=True, bauds=(115200, 250000)),
}
