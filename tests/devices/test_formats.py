import pytest

from localizer.io.devices.formats import FORMATS, MakerfabsLinks

LEC = "DIST,2,AN0,0B41,0.00,0.00,2.00,3.74,AN1,7C2E,6.00,0.00,2.00,14.69"
LES = "0B41[0.00,0.00,2.00]=3.74 7C2E[6.00,-1.00,2.00]=14.69"
DWM = [("me", "0B41", 3.74), ("me", "7C2E", 14.69)]
LINKS = '{"links":[{"A":"A3F","R":"4.3"},{"A":"2B71","R":"16.0"}]}'
OLD = "AT+RANGE=tid:3,mask:05,seq:41,range:(412,0,287,0,0,0,0,0),rssi:(-80.1,0,-76.4,0,0,0,0,0)"
NEW = "AT+RANGE=tid:5,mask:12,seq:148,range:(0,356,0,0,1024,0,0,0),ancid:(-1,9,-1,-1,12,-1,-1,-1)"
NEW_READINGS = [("tag5", "anchor9", 3.56), ("tag5", "anchor12", 10.24)]
SAMPLES = [
    ("lec", LEC, DWM),
    ("lec", f"dwm> {LEC},POS,2.33,2.70,1.00,72", DWM),
    ("les", LES, DWM),
    ("les", f"{LES} le_us=2576 est[2.33,2.70,1.00,72]", DWM),
    ("dw1000", "from: A3F\t Range: 14.27 m\t RX power: -71.85 dBm", [("me", "A3F", 14.27)]),
    ("makerfabs-links", LINKS, [("me", "A3F", 4.3), ("me", "2B71", 16.0)]),
    ("mauwb", OLD, [("tag3", "anchor0", 4.12), ("tag3", "anchor2", 2.87)]),
    ("mauwb", NEW, NEW_READINGS),
    ("mauwb", NEW.replace("mask", "timer:812,timerSys:90,mask"), NEW_READINGS),
    (
        "mauwb",
        '{"id":1,"range":[412,0,287,0,0,0,0,-1]}',
        [("tag1", "anchor0", 4.12), ("tag1", "anchor2", 2.87)],
    ),
]


def parse(name, line):
    parser = FORMATS[name].new_parser()
    if name == "makerfabs-links":
        for _ in range(MakerfabsLinks.SETTLING_REPORTS):
            parser(LINKS, "me")
    return parser(line, "me")


@pytest.mark.parametrize(("name", "line", "readings"), SAMPLES)
def test_a_line_is_read_by_its_own_format_alone(name, line, readings):
    assert parse(name, line) == readings
    assert FORMATS[name].sign in line
    assert all(parse(other, line) is None for other in FORMATS if other != name)


@pytest.mark.parametrize(("name", "line", "readings"), SAMPLES)
def test_a_cut_or_spliced_line_never_gives_a_wrong_range(name, line, readings):
    for cut in range(1, len(line)):
        for damaged in (line[:cut], line[cut:], line[:cut] + line, line + line[cut:]):
            assert set(parse(name, damaged) or ()) <= set(readings), damaged


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("line", ["", "dwm> lec", "POS,0,4A2B,nan,nan,nan,0,x0D", "blink; 1", "OK"])
def test_other_lines_give_nothing(name, line):
    assert parse(name, line) is None


def test_readings_that_mean_no_measurement_are_left_out():
    assert parse("lec", LEC.replace("3.74", "0.00")) == DWM[1:]
    assert parse("mauwb", NEW.replace("mask:12", "mask:13")) == NEW_READINGS
    assert parse("mauwb", NEW.replace("mask:12", "mask:02")) == NEW_READINGS[:1]


def test_a_repeated_mauwb_report_counts_once():
    parser = FORMATS["mauwb"].new_parser()
    lines = [NEW, NEW, NEW.replace("148", "149")]
    assert [parser(line, "") for line in lines] == [NEW_READINGS, [], NEW_READINGS]


def test_a_makerfabs_link_is_held_back_while_its_filter_rises_from_zero():
    parser, outputs, passed = MakerfabsLinks(), [0.0, 0.0], []
    for _ in range(20):
        passed += parser(f'{{"links":[{{"A":"A3F","R":"{outputs[-1]:.1f}"}}]}}', "me")
        outputs.append((10 + outputs[-1] + outputs[-2]) / 3)
    assert passed
    assert min(metres for _, _, metres in passed) > 9.5
    parser('{"links":[]}', "me")
    assert parser('{"links":[{"A":"A3F","R":"3.3"}]}', "me") == []
