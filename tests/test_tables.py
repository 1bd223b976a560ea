import pytest

from nodeward.errors import InputError
from nodeward.tables import Column, read_table

COLUMNS = [Column("node", ("host name",)), Column("gpus"), Column("note", required=False)]


@pytest.mark.parametrize(
    "content",
    [
        b"node,gpus\nk\xc3\xb6ln,8\n",
        b"\xef\xbb\xbfGPUs;Host Name\r\n8;k\xc3\xb6ln\r\n;\r\n",
        b'Our fleet\n\nnode\tgpus\n"k\xf6ln"\t 8 \n',
        "sep=;\nnode;gpus\nköln;8\nnode;gpus\n".encode("utf-16"),
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, content):
    (path := tmp_path / "t.csv").write_bytes(content)
    assert [dict(row.cells) for row in read_table(str(path), COLUMNS)] == [
        {"node": "köln", "gpus": "8"}
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("node,cores\na,1\n", "no header row with the columns node, gpus"),
        ("node,gpus\na,8\nb,eight\n", "line 3, gpus: invalid literal"),
        ("node,gpus\na,\n", "line 2, gpus: the cell is empty"),
        ("node,gpus\na,1,000\n", "line 2: 3 cells under 2 titles"),
    ],
)
def test_errors_name_the_place(tmp_path, text, message):
    (path := tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        [row.value("gpus", int) for row in read_table(str(path), COLUMNS)]
