import io
import zipfile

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


@pytest.mark.parametrize("note", ["85°C", "é", "câble – 5 €", "Ærø", "a+AGE-b", "\x1b[1mé\x1b[0m"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_one_odd_character_is_enough_to_tell_the_encoding(tmp_path, encoding, note):
    (path := tmp_path / "t.csv").write_bytes(f"node,gpus,note\na,8,{note}".encode(encoding))
    assert [row.text("note") for row in read_table(str(path), COLUMNS)] == [note]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_table_may_open_in_another_script(tmp_path, encoding):
    (path := tmp_path / "t.csv").write_bytes(f"{'節点' * 99}\nnode,gpus\na,8\n".encode(encoding))
    assert [row.text("node") for row in read_table(str(path), COLUMNS)] == ["a"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_odd_character_may_come_late(tmp_path, encoding):
    text = "node,gpus,note\n" + f"a,8,{'x' * 1000}\n" * 500 + "köln,8,\n"
    (path := tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert list(read_table(str(path), COLUMNS))[-1].text("node") == "köln"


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


def zipped(*members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members:
            archive.writestr(name, content)
    return packed.getvalue()


SPREADSHEETS = {
    "xlsx": zipped(("[Content_Types].xml", "<Types/>"), ("xl/workbook.xml", "<workbook/>")),
    "ods": zipped(("mimetype", "application/vnd.oasis.opendocument.spreadsheet")),
    "xls": bytes.fromhex("d0cf11e0a1b11ae1").ljust(512, b"\0"),
}
SIMULATE = "simulate --nodes 1 --days 1"


@pytest.mark.parametrize("kind", SPREADSHEETS)
@pytest.mark.parametrize(
    "command",
    [
        "report --inventory",
        "report --outages",
        "report --jobs",
        "spares --fleet-size 8 --outages",
        f"{SIMULATE} --jobs",
        f"{SIMULATE} --faults",
    ],
)
def test_a_spreadsheet_is_to_be_saved_as_csv(nodeward, write, command, kind):
    result = nodeward(*command.split(), write(f"fleet.{kind}", SPREADSHEETS[kind]))
    assert result.error == f"fleet.{kind}: this is a spreadsheet, not text; save it as CSV"


def test_another_archive_is_no_spreadsheet(nodeward, write):
    archive = write("logs.zip", zipped(("xxl/kern.log", bytes(range(256)))))
    assert "binary file" in nodeward("report", "--inventory", archive).error
