"""Synthetic AER messages, in the kernel's forms."""

PORT, NIC = "0000:00:02.0", "0000:0c:00.1"


def error(severity="Uncorrected (Fatal)", address=PORT, driver="pcieport"):
    return f"{driver} {address}: PCIe Bus Error: severity={severity}, type=Transaction Layer, (Requester ID)"


def no_handler(address="0000:3b:00.0", driver="nvidia"):
    return f"{driver} {address}: AER: can't recover (no error_detected callback)"


def outcome(word, port=PORT):
    return f"pcieport {port}: AER: device recovery {word}"


def lost(address="0000:3b:00.0", driver="nvidia"):
    return [error(), no_handler(address, driver), outcome("failed")]
