import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from localizer.base.errors import InputError
from localizer.extensions.silence import StaleAfter
from localizer.io.settings import Settings, load_settings
from localizer.service.engine import arguments_of

CLEAN = 'site = "hall"\nanchors = "a.csv"\ninterval = 0.5\n\n[mqtt]\nurl = "mqtt://gw:1884"\n'


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("settings") / "site.toml"

    def load(text, **environ):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(path, environ)

    load.directory = path.parent
    return load


def test_defaults_listen_on_loopback_and_paths_follow_the_file(load):
    found = load('site = "hall"\nanchors = "a.csv"')
    assert (found.anchors, found.state_dir) == (load.directory / "a.csv", load.directory / "state")
    assert (found.interval, found.stale_after, found.forget_after) == (1.0, 60.0, None)
    assert (found.mqtt.address, found.metrics.listen) == (("localhost", 1883), ("127.0.0.1", 9464))


@pytest.mark.parametrize("listen", ['":9500"', '"9500"', "9500"])
def test_a_bare_port_stays_on_loopback(load, listen):
    assert load(f"{CLEAN}[metrics]\nlisten = {listen}").metrics.listen == ("127.0.0.1", 9500)


def test_the_environment_overrides_the_file(load):
    found = load(
        CLEAN,
        LOCALIZER_MQTT__URL="mqtts://other",
        LOCALIZER_MQTT__USERNAME="me",
        LOCALIZER_MQTT__PASSWORD="[123]",
        LOCALIZER_INTERVAL="2",
        LOCALIZER_HEIGHT="[0, 2.5]",
        LOCALIZER_DATA="not a setting",
    )
    assert (found.mqtt.address, found.mqtt.read_password()) == (("other", 8883), "[123]")
    assert (found.site, found.interval, found.height) == ("hall", 2.0, (0.0, 2.5))


def test_the_environment_alone_is_enough():
    assert load_settings(None, {"LOCALIZER_SITE": "hall"}).state_dir == Path("state")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" = ", "\t=\t").replace("\n", "  \n\n"),
        "# Halle Süd\n" + CLEAN.replace("0.5", '"0.5"').rstrip(),
    ],
)
def test_a_file_as_editors_save_it_means_the_same(load, text):
    assert load(text) == load(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("interval", "intervall"), r":3: unknown key 'intervall'.*mean 'interval'"),
        (CLEAN.replace("site", "Site"), r":1: unknown key 'Site'; did you mean 'site'"),
        (CLEAN + "stale_after = 5", r":7: unknown key 'mqtt.stale_after'; move it above"),
        ('site = "a"\nusername = "b"', r":2: .* belongs under \[mqtt\]"),
        (CLEAN.replace("0.5", "0,5"), r":3: .*decimals with a point"),
        (CLEAN.replace("0.5", "5s"), r":3: .*leave out the unit"),
        (CLEAN.replace("0.5", "0"), r":3: interval: it should be greater"),
        (CLEAN.replace("0.5", "nan"), r":3: interval: .*finite"),
        (CLEAN.replace('"hall"', "“hall”"), r":1: .*straight quotes"),
        (CLEAN.replace('"hall"', "hall"), r":1: .*text in quotes"),
        (CLEAN.replace("hall", "a/b"), r":1: site: the name holds '/'"),
        (CLEAN.replace("a.csv", r"C:\sites\a.csv"), r":2: .*paths with /"),
        (CLEAN.replace("mqtt://", ""), r':6: mqtt.url: write the broker as "mqtt://'),
        (CLEAN + 'ca_file = "ca.pem"', r":5: mqtt: .*start it with mqtts://"),
        ("My warehouse\n" + CLEAN, r":1: .*start a comment with #"),
        ("height = [2, 0]\n" + CLEAN, r":1: height: the lower bound comes first"),
        (
            CLEAN + "[[nodes]]\nmatch='a'\nheight=[1,1]\n[[nodes]]\nmatch='b'",
            r":10: nodes.*a height, a stale_after",
        ),
        (CLEAN + "[nodes]\nmatch='a'", r":7: .*\[\[nodes\]\]"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        ("x = " + "[" * 5000, "nested too deeply"),
        ("", "site is required"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_a_mistake_is_named_with_its_line(load, text, message):
    with pytest.raises(InputError, match=message) as error:
        load(text)
    assert "site.toml" in str(error.value) and "\n" not in str(error.value)


def test_a_mistake_in_the_environment_names_the_variable(load):
    with pytest.raises(InputError, match=r"^LOCALIZER_MQTT__ULR: unknown key"):
        load(CLEAN, LOCALIZER_MQTT__ULR="x")


@pytest.mark.parametrize(
    "line", ["password = hunter2", 'pasword = "hunter2"', 'url = "http://me:hunter2@gw"']
)
def test_no_error_shows_a_password(load, line):
    with pytest.raises(InputError) as error:
        load(f'site = "a"\n[mqtt]\n{line}')
    assert "hunter2" not in str(error.value)


def test_a_password_in_the_url_is_used_and_never_shown(load):
    found = load('site = "a"\n[mqtt]\nurl = "mqtt://me:hunter%402@gw"')
    assert (found.mqtt.user, found.mqtt.read_password()) == ("me", "hunter@2")
    assert "hunter" not in f"{found!r} {found.mqtt.address}"


def test_the_example_site_loads():
    found = load_settings(Path(__file__).parents[2] / "configs/site.toml", {})
    assert found.anchors.is_file()


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text('=[]{}".,\n\\~ 0ae', max_size=4))
def test_a_mistyped_file_loads_or_is_refused_in_one_line(load, at, cut, typed):
    try:
        assert load(CLEAN[:at] + typed + CLEAN[at + cut :]).site
    except InputError as error:
        assert "\n" not in str(error)


def test_the_example_site_loads_with_every_comment_taken_up(load):
    text = (Path(__file__).parents[2] / "configs/site.toml").read_text()
    text = re.sub(r"(?m)^# (?=\[|\w+ = )", "", text).replace("mqtt://", "mqtts://")
    found = load(text)
    assert found.dim == 3 and found.zones and found.homeassistant and found.mqtt.key_file


def test_a_node_takes_each_value_from_the_first_rule_that_gives_it():
    rules = [
        {"match": "pallet-7", "height": [1, 1]},
        {"match": "Pallet-*", "stale_after": 7200},
        {"match": "*-7", "stale_after": 5},
    ]
    settings = Settings.model_validate({"site": "lab", "nodes": rules})
    assert list(map(StaleAfter(settings), ["PALLET-7", "cart-7", "cart"])) == [7200, 5, 60]
    assert arguments_of(settings, None)["node_heights"] == [("pallet-7", (1, 1))]
