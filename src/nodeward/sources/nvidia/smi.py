"""nvidia-smi's output. Each form becomes a flat table of one GPU's fields, which are read alike."""

import re
from collections.abc import Iterator, Mapping
from datetime import tzinfo
from xml.etree import ElementTree

import msgspec

from nodeward import tables, times
from nodeward.logs import parse_slot
from nodeward.sources.nvidia.catalog import UNKNOWN_RECOVERY
from nodeward.sources.nvidia.readings import GpuReading

# Each value's names in `-q`, in `-q -x` and in `--query-*`, in lower case.
_PCI = ("pci", "pci/bus id", "pci.bus_id", "gpu_bus_id")
_UUID = ("gpu uuid", "uuid", "gpu_uuid")
_SERIAL = ("serial number", "serial", "gpu_serial")
_MODEL = ("product name", "product_name", "name", "gpu_name")
_PENDING = (
    "remapped rows/pending",
    "remapped_rows/remapped_row_pending",
    "remapped_rows.pending",
    "retired pages/pending page blacklist",
    "retired pages/pending",
    "retired_pages/pending_retirement",
    "retired_pages/pending_blacklist",
    "retired_pages.pending",
)
_FAILED = (
    "remapped rows/remapping failure occurred",
    "remapped_rows/remapped_row_failure",
    "remapped_rows.failure",
)
_SRAM = (
    "ecc errors/aggregate/sram threshold exceeded",
    "ecc_errors/aggregate/sram_threshold_exceeded",
)
_RECOVERY = ("gpu recovery action", "gpu_recovery_action")
_RESET = ("gpu reset status/reset required", "gpu_reset_status/reset_required")
_DRAIN = (
    "gpu reset status/drain and reset recommended",
    "gpu_reset_status/drain_and_reset_recommended",
)
_ROWS = re.compile(r"remapped.rows[/.](?:(?:un)?correctable(?: error)?|remapped_row_(?:corr|unc))")
_UNCORRECTABLE = re.compile(
    r"ecc.errors/volatile/(?:[sd]ram.uncorrectable.*|double.bit/total)"
    r"|ecc\.errors\.uncorrected\.volatile\.total"
)
_RECOVERIES = {"none": 0, "reset": 1, "reboot": 2, "drain p2p": 3, "drain and reset": 4}
_YES_OR_NO = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_LOST = re.compile(
    r"^Unable to determine the device handle for GPU ?(?:\d+: )?([0-9a-f]+:\w\w:\w\w\.\d)",
    re.M | re.I,
)

_Fields = Mapping[str, str]


def from_text(text: str, blank: GpuReading, zone: tzinfo | None) -> list[GpuReading]:
    gpus: list[dict[str, str]] = []
    stamp = ""
    sections: list[tuple[int, str]] = []
    for line in text.splitlines():
        name, colon, value = (part.strip() for part in f"{line} ".partition(" : "))
        if gpu := re.fullmatch(r"GPU (\w+:\w\w:\w\w\.\d)", line.strip()):
            gpus.append({"pci": gpu[1], "timestamp": stamp})
            sections.clear()
        elif name == "Timestamp" and not line[0].isspace():
            stamp = value
        elif name and line[0].isspace():
            depth = len(line) - len(line.lstrip())
            sections = [*(s for s in sections if s[0] < depth), (depth, name.lower())]
            gpus = gpus or [{}]  # an excerpt, with no line that names the GPU
            if colon:
                gpus[-1]["/".join(section for _, section in sections)] = value
    return [_reading(fields, blank, zone) for fields in gpus]


def from_xml(text: str, blank: GpuReading, zone: tzinfo | None) -> list[GpuReading]:
    def leaves(element: ElementTree.Element, path: str, depth: int) -> Iterator[tuple[str, str]]:
        for child in element if depth else ():
            yield path + child.tag, (child.text or "").strip()
            yield from leaves(child, f"{path}{child.tag}/", depth - 1)

    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise ValueError(f"not valid XML: {error}") from None
    stamp = root.findtext("timestamp", "")
    return [
        _reading(
            {**dict(leaves(gpu, "", 4)), "pci": gpu.get("id", ""), "timestamp": stamp}, blank, zone
        )
        for gpu in root.findall("gpu")
    ]


def from_csv(text: str, blank: GpuReading, zone: tzinfo | None) -> list[GpuReading]:
    names = [*_PCI, *_UUID, *_SERIAL, *_MODEL, *_PENDING, *_FAILED, *_RECOVERY, "timestamp"]
    names += ["remapped_rows.correctable", "remapped_rows.uncorrectable"]
    names += ["ecc.errors.uncorrected.volatile.total"]
    columns = [tables.Column(name, required=False) for name in names if not {" ", "/"} & set(name)]
    rows = tables.parse_table(blank.file, _LOST.sub("# ", text), columns)
    return [_reading(row.cells, blank, zone) for row in rows]


def lost_gpus(text: str, blank: GpuReading) -> list[GpuReading]:
    return [
        msgspec.structs.replace(blank, pci=parse_slot(pci), lost=True)
        for pci in _LOST.findall(text)
    ]


def _reading(fields: _Fields, blank: GpuReading, zone: tzinfo | None) -> GpuReading:
    def text(names: tuple[str, ...]) -> str | None:
        values = (fields.get(name, "") for name in names)
        return next((v for v in values if v and not re.match(r"\[?(N/A|Unknown|Not )", v)), None)

    def flag(names: tuple[str, ...]) -> bool | None:
        return _YES_OR_NO.get((text(names) or "").lower())

    def total(pattern: re.Pattern[str]) -> int | None:
        counts = [int(v) for name, v in fields.items() if pattern.fullmatch(name) and v.isdecimal()]
        return sum(counts) if counts else None

    asked = (text(_RECOVERY) or "").lower()
    unknown = asked and not asked.startswith(("[", "gpu "))  # those say why it cannot be read
    recovery = _RECOVERIES.get(asked, UNKNOWN_RECOVERY if unknown else None)
    if recovery is None and flag(_RESET) is not None:
        recovery = 1 if flag(_RESET) else 4 if flag(_DRAIN) else 0
    if any("GPU requires reset" in value for value in fields.values()):
        recovery = recovery or 1
    pci, uuid, stamp = text(_PCI), text(_UUID), text(("timestamp",))
    return msgspec.structs.replace(
        blank,
        time=times.parse_time(stamp, zone) if stamp else blank.time,
        self_dated=stamp is not None,
        pci=pci and parse_slot(pci),
        uuid=uuid and uuid.lower().replace("gpu-", "GPU-"),
        serial=serial if (serial := text(_SERIAL)) and serial.strip("0") else None,
        model=text(_MODEL),
        lost=any("GPU is lost" in value for value in fields.values()),
        remap_pending=flag(_PENDING),
        remap_failed=flag(_FAILED),
        remapped_rows=total(_ROWS),
        sram_threshold_exceeded=flag(_SRAM),
        uncorrectable_since_load=total(_UNCORRECTABLE),
        recovery=recovery,
    )
