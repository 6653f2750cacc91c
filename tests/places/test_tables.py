import pytest

from localizer.base.errors import InputError
from localizer.io.settings import load_settings
from localizer.service.extensions import build_extensions

ZONE = '[[zones]]\nname = "dock"\n'
SQUARE = "polygon = [[0, 0], [6, 0], [6, 9], [0, 9]]\n"
FLOOR = '[[floors]]\nname = "{}"\nheight = [{}, {}]\n'


def load(tmp_path, text):
    (tmp_path / "site.toml").write_text(f'site = "lab"\n{text}')
    settings = load_settings(tmp_path / "site.toml", {})
    build_extensions(settings)
    return settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ZONE + "polygon = [[0, 0], [6, 0], [0, 9], [6, 9]]", r"toml:4: .*in order around"),
        (ZONE + "polygon = [[0, 0], [6, 9]]", "toml:4: .*three or more corners"),
        (ZONE + "polygon = []", "three or more corners"),
        (ZONE + SQUARE + 'floor = "attic"', "unknown floor 'attic'"),
        (ZONE + SQUARE + "height = [0, 2]", "'dock' has a height, but the site is 2-D"),
        (FLOOR.format("ground", 0, 3), "'ground' has a height, but the site is 2-D"),
        (FLOOR.format("a", 0, 3) + FLOOR.format("b", 2, 5), "floors cannot overlap"),
        (FLOOR.format("a", 0, 3) + FLOOR.format("A", 3, 5), "the same name"),
        ("[geo]\nlatitude = 147.0\nlongitude = 8.0", "toml:3: geo.latitude"),
        ("[homeassistant]", "homeassistant.track is required"),
        ('[espresense]\nprefix = "espresense/#"', r"without \+ or #"),
        ('[map]\nlisten = "0.0.0.0:8464"', "Set token or token_file"),
        ('[map]\nlisten = "0.0.0.0:8464"\ntoken = "1234"', "could be guessed"),
        ('[map]\ntoken_file = "absent"', "cannot read the map's token"),
        ('[map]\nplan = { image = "plan.png", width = 20 }', "plan.png: cannot read the plan"),
        ('[map]\nplan = { image = "plan.pdf", width = 20 }', "save the image as one of"),
    ],
)
def test_a_bad_table_is_refused_with_its_remedy(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_a_polygon_may_repeat_its_first_corner_and_a_pattern_may_stand_alone(tmp_path):
    closed = "polygon = [[0, 0], [6, 0], [6, 0], [6, 9], [0, 9], [0, 0]]\n"
    settings = load(tmp_path, f'{ZONE}{closed}[homeassistant]\ntrack = "phone:*"')
    assert settings.zones == load(tmp_path, ZONE + SQUARE).zones
    assert settings.homeassistant.track == ("phone:*",)
