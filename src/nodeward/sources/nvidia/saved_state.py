"""Tells the forms of device state apart."""

import re
from datetime import UTC, datetime, tzinfo

from nodeward import files, streams
from nodeward.errors import InputError
from nodeward.logs import Attachment
from nodeward.sources.nvidia.readings import GpuReading

_FORMS = {
    "xml": rb"\A\s*(?:<\?xml[^>]*>\s*)?(?:<!DOCTYPE[^>]*>\s*)?<nvidia_smi_log>",
    "dcgm": rb"^(?:# (?:HELP|TYPE) )?DCGM_(?:FI|EXP)_\w+[ {]",
    "text": rb"^(?:=+NVSMI LOG=+|GPU [0-9A-Fa-f]{8}:\S+| +(?:ECC Errors|Remapped Rows))\s*$",
    "csv": rb'(?i)^[\w .,;|\t"]*(?:remapped_rows\.|retired_pages\.|gpu_recovery_action)',
    "lost": rb"^Unable to determine the device handle for (?:GPU|gpu)",
}
_LOG_WORDS = (b" kernel: ", b"NVRM: ", b"nvidia-bug-report")


def form_of(head: bytes) -> str | None:
    head = head.removeprefix(b"\xef\xbb\xbf")
    if any(word in head for word in _LOG_WORDS):
        return None
    return next((form for form, pattern in _FORMS.items() if re.search(pattern, head, re.M)), None)


def read(attachment: Attachment, zone: tzinfo | None) -> list[GpuReading]:
    from nodeward.sources.nvidia import dcgm, smi

    text = files.as_text(attachment.content).replace("\xa0", " ")
    written = datetime.fromtimestamp(attachment.date, UTC).astimezone(zone)
    blank = GpuReading(file=attachment.file, host=attachment.host, time=written)
    try:
        match form_of(attachment.content[: streams.HEAD_BYTES]):
            case "xml":
                readings = smi.from_xml(text, blank, zone)
            case "dcgm":
                readings = dcgm.from_metrics(text, blank)
            case "csv":
                readings = smi.from_csv(text, blank, zone) + smi.lost_gpus(text, blank)
            case _:
                readings = smi.from_text(text, blank, zone) + smi.lost_gpus(text, blank)
    except ValueError as error:
        raise InputError(attachment.file, str(error)) from None
    if not readings:
        raise InputError(attachment.file, "this looks like device state, but it describes no GPU")
    return readings
