import csv
import io

import pytest

from localizer.base.errors import InputError
from localizer.io.files import read_anchors, write_anchors


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "anchors.csv").write_text(text, encoding="utf-8")
        return read_anchors(tmp_path / "anchors.csv")

    return read


def test_positions_sigmas_and_dimension(read):
    anchors = read("id,x,y,z,sigma\nA1,0,1,2.5,0.05\n0B41,3,4,2.5,\n")
    assert anchors.positions == {"A1": (0, 1, 2.5), "0B41": (3, 4, 2.5)}
    assert anchors.sigmas == {"A1": 0.05}
    assert anchors.dim == 3


def test_an_empty_z_column_is_a_flat_site(read):
    assert read("id,x,y,z\na,0,1,\nb,2,3,\n").dim == 2


def test_a_european_spreadsheet_keeps_its_centimetres(read):
    anchors = read("\ufeffSurvey;;\r\nID;X (m);Y (m)\r\na;500.000,25;4.600.000,01\r\n;;\r\n")
    assert anchors.positions == {"a": (500000.25, 4600000.01)}


def test_a_unit_in_the_header_is_converted(read):
    assert read("id,x (ft),y (ft),height (cm)\na,10,0,250\n").positions == {"a": (3.048, 0, 2.5)}


def test_the_output_of_solve_counts_its_sure_rows(read):
    anchors = read(
        "id,status,x,y,accuracy\na,anchor,0,0,0\nb,located,1,2,0.24477\n"
        "c,ambiguous,3,4,5\nd,unlocated,,,\ne,stale,5,6,1\n"
    )
    assert anchors.positions == {"a": (0, 0), "b": (1, 2)}
    assert anchors.sigmas == {"b": pytest.approx(0.1)}


def test_a_row_given_twice_is_one_anchor(read):
    assert read("id,x,y\nA,0,0\na,0,0\n").positions == {"A": (0, 0)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x,y\n7D:1A,0,0\n7d:1a,1,0\n", ":3: '7d:1a' has another position on line 2"),
        ("id,x,y,z\na,0,0,1\nb,1,0,\n", ":3: 'b' has 2 coordinates"),
        ("id,x,y\na,,0\n", ":2: x is empty"),
        ("id,x,y\na,0,inf\n", ":2: y is 'inf'"),
        ("id;x;y\na;500.000;4.600.000\n", ":2: y is '4.600.000', but '.' is taken as the decimal"),
        ("id,x,y\n#7,0,0\n", ":2: id '#7' holds '#'"),
        ("id,x,y,sigma\na,0,0,-1\n", ":2: sigma is -1"),
        ("id,lat,lon\na,47,8\n", ":1: the header has no column 'x' or 'y'"),
        ("a,0,0\nb,1,0\n", ":1: found no header"),
        ("id,x,y\n", ": has no anchors"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(read, text, message):
    with pytest.raises(InputError, match=r"anchors\.csv" + message):
        read(text)


def test_ids_like_formulas_stay_text_and_are_read_back(read):
    ids = ["=SUM(A1)", "-2", "@x", "'=quoted", "'plain", 'a,"b"', "x;=1", "nan"]
    positions = {node_id: (500000.01, 4600000.02 + row) for row, node_id in enumerate(ids)}
    write_anchors(text := io.StringIO(), positions, {"-2": 0.5})
    assert not any(row[0][0] in "=+-@" for row in csv.reader(text.getvalue().splitlines()))
    anchors = read(text.getvalue())
    assert list(anchors.positions) == ids
    assert anchors.positions["=SUM(A1)"] == (500000.01, 4600000.02)
    assert anchors.sigmas == {"-2": 0.5}


def test_a_row_of_totals_is_no_anchor(tmp_path):
    path = tmp_path / "anchors.csv"
    path.write_text("id,x,y\na,1,2\nb,3,4.5\nTotal,4,6.5\n")
    assert list(read_anchors(path).positions) == ["a", "b"]
    path.write_text("id,x,y\na,1,2\ntotal,7,7\n")
    assert list(read_anchors(path).positions) == ["a", "total"]
