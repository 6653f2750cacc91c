import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from localizer.base.errors import InputError
from localizer.base.ids import id_problem
from localizer.io.files import RangeLog, RangeWriter, ranges, read_anchors, read_ranges, table

CLEAN = "t,source,target,range\n0.5,a1,Küche,4.21\n2,007,a1,1234.5\n"
ROWS = [(0.5, "a1", "Küche", 4.21), (2.0, "007", "a1", 1234.5)]
quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "ranges.csv"

    def save(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def rows_of(log):
    return list(zip(log.t, log.sources, log.targets, np.round(log.ranges, 6), strict=True))


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "semicolons": CLEAN.replace(",", ";"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": 't,source,target,range\n"0,5",a1,Küche,"4,21"\n2,007,a1,"1.234,5"',
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaces": CLEAN.replace(",", " , "),
    "header case": CLEAN.replace("t,source,target,range", "T, Source ,TARGET,Range (m)"),
    "other names and units": "time_ms,source,target,distance [cm]\n"
    "500,a1,Küche,421\n2000,007,a1,123450",
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n \n"),
    "title": "Hall 3: source target range log\nsep=,\n\n" + CLEAN,
    "comments": "# " + CLEAN + "# moved the cart, twice\n",
    "other columns and order": 'note,range,target,source,t,distance\n"two\nlines",4.21,Küche,a1,0.5'
    "\n,1234.5,a1,007,2,9",
    "trailing separators": CLEAN.replace("4.21", "4.21,,"),
    "logs joined": CLEAN.replace("\n2,", "\nt,source,target,range\n2,"),
    "ISO dates": CLEAN.replace("0.5", "1970-01-01T00:00:00.5Z").replace(
        "\n2,", "\n1970-01-01 01:00:02+01:00,"
    ),
    "a note in another encoding": CLEAN.replace("range", "range,note").encode()[:-1] + b",\xe9",
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(save, how):
    assert rows_of(read_ranges(save(SAVED[how]))) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", r":1: found no header"),
        (CLEAN.encode("utf-16"), r":1: .*UTF-8"),
        (CLEAN.encode("cp1252"), r":2: the target is not UTF-8"),
        ("t,source,target,range\n", "has no ranges"),
        ("source,target,range\na,b,1\n", r":1: the header has no column 't'"),
        ("t,source,target,range,Range\n", r":1: two columns could be 'range'"),
        ("t,source,target,range (yd)\n", r":1: column 'range' has the unit 'yd'"),
        (CLEAN + "\n3,a,b,far\n", r":5: range is 'far', which is not a number"),
        (CLEAN + "3,a,b,4,21\n", r":4: .* this row has 5. Write numbers with a decimal point"),
        (CLEAN + "3,a\n", r":4: .* this row has 2"),
        (CLEAN + '3,a,b,"1,234"\n', r":4: .* could mean 1.234 or 1234"),
        ("t;source;target;range\n0;a;b;4,2\n1;a;b;1.234\n", r":3: .* could mean 1.234 or 1234"),
        (CLEAN + '3,"a,b,4\n4,a,b,5\n', r":4: .*Check the quotes"),
        (CLEAN + "3,a/b,c,4\n", r":4: source 'a/b' holds '/'"),
        (CLEAN + "01/02/2026,a,b,4\n", r":4: .*ISO date"),
        (CLEAN + ",a,b,4\n", r":4: t is ''"),
        (CLEAN + "1772373900000,a,b,4\n", r":4: .*milliseconds"),
        ("t,source,target,range,sigma\n0,a,b,4,-1\n", r":2: sigma is negative"),
        ('t,source,target,range,note\n0,a,b,4,"x\ny"\n1,a,b,?,\n', r":4: range is '\?'"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(save, content, message):
    with pytest.raises(InputError, match=r"ranges\.csv.*" + message):
        read_ranges(save(content))


def test_three_decimals_after_a_comma_are_decimals_between_semicolons(save):
    assert read_ranges(save("t;source;target;range\n0;a;b;4,213\n")).ranges == [4.213]


def test_a_line_number_is_right_beyond_the_first_block(save):
    with pytest.raises(InputError, match=":10004: range"):
        read_ranges(save(CLEAN + "3,a,b,4\n" * 10_000 + "3,a,b,x\n"))


def test_impossible_ranges_are_skipped_and_counted(save):
    cells = ["-0.04", "-4500", "1e999", "NaN", "", "100001", "7"]
    log = read_ranges(save("t,source,target,range\n" + "".join(f"0,a,b,{c}\n" for c in cells)))
    assert log.ranges.tolist() == [-0.04, 7]
    assert log.skipped == 5


def test_without_timing_the_t_column_is_not_looked_at(save):
    assert len(read_ranges(save(CLEAN.replace("0.5", "Monday")), timed=False)) == 2


def test_sigma_may_be_left_out_row_by_row(save):
    log = read_ranges(save("t,source,target,range,sigma\n0,a,b,1,0.2\n0,a,b,1\n0,a,b,1,0\n"))
    np.testing.assert_equal(log.sigma, [0.2, np.nan, np.nan])


def test_limits_are_refused(save, monkeypatch):
    with pytest.raises(InputError, match=":4: is longer than"):
        read_ranges(save(CLEAN + "x" * 200_000))
    monkeypatch.setattr(ranges, "MAX_RANGE_ROWS", 1)
    with pytest.raises(InputError, match="more than 1 rows"):
        read_ranges(save(CLEAN))
    monkeypatch.setattr(table, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="is larger than"):
        read_ranges(save(CLEAN))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"nothing\.csv: cannot be read"):
        read_ranges(tmp_path / "nothing.csv")


ids = (st.text("'\"=+-@,; \\a1é", max_size=6) | st.text(max_size=8)).map(str.strip)
ids = ids.filter(lambda text: id_problem(text) is None)


@quick
@given(st.lists(st.tuples(st.floats(0, 2e9), ids, ids, st.floats(-1, 1e5)), min_size=1, max_size=5))
def test_what_is_written_is_read_back(save, rows):
    t, sources, targets, metres = map(list, zip(*rows, strict=True))
    written = RangeLog(t=np.array(t), sources=sources, targets=targets, ranges=np.array(metres))
    RangeWriter(text := io.StringIO()).write(written)
    log = read_ranges(save(text.getvalue()))
    assert (log.sources, log.targets) == (sources, targets)
    np.testing.assert_allclose(log.t, t, rtol=0, atol=1e-6)
    np.testing.assert_allclose(log.ranges, metres, rtol=0, atol=6e-5)


PIECES = [*',;\t"\n\r #.-\0', "a", "1", "1,234", "nan", "inf", "9999-12-31", "1e999", "\udcff"]


@quick
@given(st.lists(st.sampled_from([*PIECES, "1,a,b,2,", "a,1,2,"]), max_size=12), st.booleans())
def test_any_file_is_read_or_refused_in_one_line(save, pieces, as_anchors):
    header = "id,x,y,z,sigma\n" if as_anchors else "t,source,target,range,sigma\n"
    path = save((header + "".join(pieces)).encode(errors="surrogateescape"))
    try:
        result = read_anchors(path) if as_anchors else read_ranges(path)
    except InputError as error:
        assert str(error).startswith(str(path))
        assert str(error).isprintable()
    else:
        values = list(result.positions.values()) if as_anchors else [result.t, result.ranges]
        assert np.isfinite(values).all()


def test_day_numbers_are_not_taken_for_seconds(save):
    days = "t,source,target,range\n46082.50001,a,b,4\n46082.50002,a,b,4\n"
    with pytest.raises(InputError, match="day numbers"):
        read_ranges(save(days))
    assert len(read_ranges(save(days), timed=False)) == 2
    assert len(read_ranges(save(days.replace("46082.50002", "46082.7")))) == 2


@pytest.mark.parametrize(
    "text",
    [
        "t,source,target,rssi\n0,a,b,-59\n1,a,b,-72.5\n2,a,b,0\n3,a,b,\n",
        "t;source;target;RSSI (dBm)\n0;a;b;-59\n1;a;b;\u221272,5\n2;a;b;127\n3;a;b;n/a\n",
        "t,source,target,range,rssi_dbm\n0,a,b,,-59\n1,a,b,,-72.5\n2,a,b,,-999\n3,a,b,,\n",
    ],
)
def test_rssi_becomes_a_range_marked_as_signal_strength(save, text):
    log = read_ranges(save(text))
    assert log.ranges == pytest.approx([1, 10**0.5])
    assert (log.signal_strength.tolist(), log.skipped) == ([True, True], 2)


def test_a_range_outranks_the_rssi_beside_it_and_is_marked_only_on_request(save):
    rows = ["4,-86,", "5,strong,TRUE", "6,,1", "7,-86,0", ",-86,false"]
    path = save("t,source,target,range,rssi,Signal Strength\n0,a,b," + "\n0,a,b,".join(rows))
    log = read_ranges(path)
    assert log.ranges.tolist() == [4, 5, 6, 7, 10]
    assert log.signal_strength.tolist() == [False, True, True, False, True]
    assert read_ranges(path, signal_strength=True).signal_strength.all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,source,target,rssi\n0,a,b,weak\n", ":2: rssi is 'weak'.*dBm"),
        ("t,source,target,range,signal_strength\n0,a,b,1,BLE\n", ":2: signal_strength is 'BLE'"),
        ("t,source,target,power\n0,a,b,-60\n", "or rssi for range"),
    ],
)
def test_signal_strength_that_cannot_be_read_is_named(save, text, message):
    with pytest.raises(InputError, match=message):
        read_ranges(save(text))
