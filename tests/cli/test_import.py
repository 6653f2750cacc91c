import math
import re
import stat
from pathlib import Path

import pytest
from pyproj import Geod

from localizer.extensions.home.espresense import receiver_id
from localizer.io.files import read_anchors
from localizer.io.settings import load_settings
from localizer.service.engine import build_engine, load_anchors
from localizer.service.extensions import build_extensions
from tests.support.broker import Mosquitto, write_passwords
from tests.support.daemon import ROOT

SAMPLE = Path(__file__).with_name("companion.yaml").read_text("utf-8")
NODE = "nodes: [{name: hall, point: [1, 1, 1]}]\n"
SQUARE = "[[0, 0], [4, 0], [4, 4], [0, 4]]"
KEY = "00112233445566778899aabbccddeeff"


@pytest.fixture
def run(cli):
    def run(text=SAMPLE, folder="out"):
        Path("config.yaml").write_bytes(text.encode())
        return cli(f"import espresense-companion config.yaml -o {folder}")

    return run


def settings():
    return load_settings(Path("out/site.toml"), {})


def written(folder="out"):
    return {path.name: path.read_text("utf-8") for path in Path(folder).iterdir()}


def test_a_house_is_carried_over_and_the_rest_is_listed(run):
    result, site = run(), settings()
    assert read_anchors(site.anchors).positions == {
        "k_che": (0.3, 0.4, 1.1),
        "kid_s_room": (9.5, 7.5, 3.3),
        "lounge": (9.7, 0.5, 0.4),
        "wine_cellar": (1, 7, -0.6),
    }
    assert [(floor.name, floor.height) for floor in site.floors] == [
        ("Downstairs", (0, 2.7)),
        ("Upstairs", (2.7, 5.2)),
    ]
    assert [(zone.name, zone.floor, len(zone.polygon)) for zone in site.zones] == [
        ("Kid's Room", "Upstairs", 4),
        ("Küche", "Downstairs", 4),
        ("Lounge", "Downstairs", 5),
    ]
    home = site.homeassistant
    assert (site.stale_after, home.away_after, site.forget_after) == (45, 200, 7 * 86_400)
    assert (home.prefix, home.coordinates) == ("ha", False)
    assert home.track == site.espresense.devices == ("name=*", "phone:*", "irk:*")
    assert site.espresense.exclude == ("iBeacon:0000aaaa-*", "name=* TV")
    assert set(re.findall(r"^  (.*?): ", result.out, re.M)) == {
        "node 'Camper'", "mqtt.host", "optimization", "locators", "history", "gps.elevation",
        "map.wall_color", "floors.rooms.color", "nodes.floors",
    }  # fmt: skip


def test_the_password_goes_to_a_private_file_and_the_site_passes_check(run, cli, tmp_path):
    passwords = write_passwords(tmp_path, {"ann": "s3cret-wörd"})
    with Mosquitto(tmp_path, f"password_file {passwords}") as broker:
        login = f"host: 127.0.0.1\n  port: {broker.port}\n  username: ann\n  password: s3cret-wörd"
        result = run(re.sub("host:.*password:", login, SAMPLE, flags=re.S))
        checked = cli("check -c out/site.toml")
    assert checked.code == 0, checked.err
    assert stat.S_IMODE(Path("out/mqtt-password").stat().st_mode) == 0o600
    assert "s3cret" not in result.out + result.err + written()["site.toml"]


@pytest.mark.parametrize("typed", ["0123", "no", "1:30", "1e3", "2020-01-01", "' a: #b '"])
def test_a_password_is_text_whatever_it_looks_like(run, typed):
    run(f"{NODE}mqtt:\n  username: ann\n  password: {typed}")
    assert settings().mqtt.read_password() == typed.strip("'")


@pytest.mark.parametrize(
    "text",
    [
        f"{NODE}devices: [{{id: 'irk:{KEY}', name: Ann}}, {{name: 'IRK:{KEY.upper()}'}}]",
        f"{NODE}exclude_devices: [{{id: 'irk:{KEY[:20]}*'}}, {{id: 'irk:{KEY[:31]}'}}]",
        f"{NODE}devices: [{{id: '*{KEY}'}}, {{id:irk:{KEY}}}]",
        f"nodes: [{{name: 'irk:{KEY}', point: [1, 1, 1]}}]",
        f"{NODE}mqtt: {{username: ann, password:{KEY}}}",
        f"{NODE}mqtt: {{password: {KEY}}}",
        f"{NODE}mqtt: {{host: 'ann:{KEY}@broker'}}",
        f"{NODE}mqtt:\n  password: [{KEY}]",
        f"{NODE}mqtt:\n  password: *{KEY}",
        f"{NODE}mqtt:\n  password: !{KEY}",
        f"{NODE}mqtt:\n  password: '{KEY}",
    ],
)
def test_no_key_or_password_is_shown_or_written_in_clear(run, text):
    result = run(text)
    files = written() if result.code == 0 else result.refusal
    assert KEY[:12] not in f"{result.out}{result.err}{files}".lower()


def test_a_key_becomes_the_pattern_that_the_daemon_matches(run):
    run(f"{NODE}devices: [{{id: 'irk:{KEY}'}}]")
    assert settings().homeassistant.track == ("irk:5947d7c33d78",)


@pytest.mark.parametrize("name", ["site.toml", "anchors.csv", "mqtt-password"])
def test_no_file_is_replaced_and_none_is_left_behind(run, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert f"{name}: exists" in run(NODE + "mqtt: {username: ann, password: word}").refusal
    assert written() == {name: "mine"}


ROOM_IDS = {
    "Kid's Room": "kid_s_room",
    "Kid’s Room": "kid_s_room",
    "Küche": "k_che",
    "Ku\u0308che": "k_che",
    "Büro / Gäste": "b_ro_g_ste",
    "Étage-2 (Süd)": "tage_2_s_d",
    "  Living   Room ": "living_room",
    "_TV_ room": "tv__room",
    "İç Oda": "oda",
    "LivingRoom": "livingroom",
    "007": "007",
    "Off": "off",
}


@pytest.mark.parametrize("room", ROOM_IDS)
def test_a_receiver_gets_the_id_that_its_firmware_publishes_under(run, room):
    run(f"nodes:\n- name: {room}\n  point: [1, 1, 1]")
    assert list(read_anchors("out/anchors.csv").positions) == [ROOM_IDS[room]]


def test_the_guide_gives_the_same_ids():
    guide = (ROOT / "docs/guides/espresense-home-assistant.md").read_text("utf-8")
    table = guide.partition("| room | id |\n| --- | --- |\n")[2].partition("\n\n")[0]
    examples = dict(re.findall(r"\| (.+) \| `(.+)` \|", table))
    assert {"Kid's Room", "Küche"} <= examples.keys()
    assert examples == {room: receiver_id(room) for room in examples}


@pytest.mark.parametrize("flips", ["flip_y: true", "flip_y: false", "flip_x: true"])
def test_rotation_turns_clockwise_and_flips_move_nothing(run, flips):
    gps = "gps: {latitude: 47.1, longitude: 8.6, rotation: 30}"
    result = run(f"nodes: [{{name: a, point: [3, 10, 1]}}]\n{gps}\nmap: {{{flips}}}")
    site = settings()
    (geography,) = [each for each in build_extensions(site) if each.name == "geography"]
    (fix,) = geography.position_fields(build_engine(site, load_anchors(site)).step(0.0), [0])
    bearing, _, distance = Geod(ellps="WGS84").inv(8.6, 47.1, fix["longitude"], fix["latitude"])
    # The companion puts (x, y) at x cos + y sin to the east, and y cos - x sin to the north.
    east, north = 3 * 0.866 + 10 * 0.5, 10 * 0.866 - 3 * 0.5
    assert bearing == pytest.approx(math.degrees(math.atan2(east, north)), abs=0.05)
    assert distance == pytest.approx(math.hypot(3, 10), abs=0.01)
    assert ("flipped" in result.out) == (flips != "flip_y: true")


def test_floors_that_overlap_and_rooms_that_are_badly_drawn_are_kept_where_they_can_be(run):
    result = run(f"""{NODE}floors:
- {{name: Garden, bounds: [[0, 0, -1], [9, 9, 9]], rooms: [{{name: Shed, points: {SQUARE}}}]}}
- name: Ground
  bounds: [[0, 0, 0], [9, 9, 3.2]]
  rooms: [{{name: Bow, points: [[0, 0], [4, 4], [4, 0], [0, 4]]}}, {{name: Dot, points: [[1, 1]]}}]
- {{name: First, bounds: [[0, 0, 3], [9, 9, 6]], rooms: [{{name: 'A "b" \\', points: {SQUARE}}}]}}
""")
    site = settings()
    assert [floor.height for floor in site.floors] == [(0, 3), (3, 6)]
    assert [(zone.name, zone.floor, zone.height) for zone in site.zones] == [
        ("Shed", None, (-1, 9)),
        ("Bow", "Ground", None),
        ("Bow", "Ground", None),
        ('A "b" \\', "First", None),
    ]
    assert all(f"{name!r}: " in result.out for name in ("Garden", "Ground", "Bow", "Dot"))


def test_a_file_saved_on_windows_gives_the_same_site(run):
    run()
    run("\ufeff" + SAMPLE.replace("\n", "\r\n"), "windows")
    assert written("windows") == written()


ALIASES = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
FAULTS = {
    "it has no keys": "",
    "no stationary node": "timeout: 30",
    ":2: not valid YAML": "mqtt:\n\thost: a",
    ":3: nodes.point: List should have at least 3": "nodes:\n- name: a\n  point: [1, 2]",
    ":3: nodes.point: List should have at most 3": "nodes:\n- name: a\n  point: [1,5, 2, 1]",
    ":2: timeout: ": NODE + "timeout: soon",
    ":2: nodes is given twice": NODE + NODE,
    ":2: tags such as !secret": NODE + "mqtt: {password: !secret mqtt}",
    "with its aliases": ALIASES,
    "nested too deeply": "a:\n" + "- " * 2000,
    "MiB at most": "#" * 300_000,
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_file_is_refused_with_its_cause(run, cause):
    assert cause in run(FAULTS[cause]).refusal
    assert not Path("out").exists()
