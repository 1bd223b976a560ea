"""What can be wrong with a NIC or its port."""

from datetime import timedelta

from nodeward.protocol.actions import INSPECT, NOTHING, REBOOT, SERVICE, SERVICE_WHEN_IDLE, Device
from nodeward.sources.kinds import FaultKind, Threshold
from nodeward.sources.patterns import Rate

NIC = Device.NIC
DOWN_FOR: Threshold[timedelta] = Threshold("port_down_for", timedelta(minutes=4))
UP_FOR: Threshold[timedelta] = Threshold("port_up_for", timedelta(minutes=10))
SLOWEST_FABRIC: Threshold[int] = Threshold("fabric_gbps", 100)
"""An Ethernet port that has never been this fast is for management."""

_CABLE = (
    "Look at the link: `ibstat`, and `sudo mlxlink -d {address} -m -c` for the module and its errors",
    "Reseat or swap the cable and its modules, and try another port of the switch",
    "Check it: `ibstat` must show it Active at its full rate, and go on doing so",
)
_CARD = (
    "Read the firmware's own report: `sudo devlink health show pci/{address}`",
    "Check the card's temperature and airflow: `sudo mget_temp -d {address}`",
    "If it comes again, update its firmware, and then reseat or swap the card",
)

LINK_DOWN = FaultKind(
    "link_down",
    NIC,
    INSPECT,
    "the link went down",
    _CABLE,
    "It counts only if the link does not come back, or keeps going down. At a boot it is normal.",
    routine=True,
)
LINK_UP = FaultKind("link_up", NIC, NOTHING, "the link came up", routine=True)
UNPLUGGED = FaultKind("cable_unplugged", NIC, NOTHING, "no cable is plugged in", routine=True)
CABLE_ERROR = FaultKind("cable_error", NIC, INSPECT, "the cable or its module fails", _CABLE)
OVERHEATED = FaultKind("nic_overheated", NIC, INSPECT, "the card is too hot", _CARD)
FIRMWARE = FaultKind(
    "nic_firmware",
    NIC,
    INSPECT,
    "its firmware has failed",
    _CARD,
    "NVSentinel takes these lines for fatal, but the driver may recover. After a boot, a second "
    "one needs service.",
)
NIC_FAILED = FaultKind(
    "nic_failed", NIC, REBOOT, "the driver could not start or recover it", _CARD, loss=True
)
RECOVERED = FaultKind("nic_recovered", NIC, NOTHING, "the driver recovered it", routine=True)

PORT_DOWN = FaultKind(
    "port_down",
    NIC,
    SERVICE,
    "the port is down",
    _CABLE,
    "Only a port that is known to have been up counts. The wait is the one that gpud uses.",
    DOWN_FOR,
    UP_FOR,
)
PORT_IDLE = FaultKind(
    "port_not_active",
    NIC,
    INSPECT,
    "the port is not active",
    ("If it is not meant to be cabled, name it under `ignore` in the policy file", *_CABLE),
    "It was never seen up while like cards are, or it waits for the subnet manager.",
    DOWN_FOR,
)
PORT_SLOW = FaultKind(
    "port_slow",
    NIC,
    SERVICE_WHEN_IDLE,
    "the port is slower than it should be",
    _CABLE,
    "It is compared with most of the node's like cards. Azure's checks also hold each port to a rate.",
    DOWN_FOR,
    UP_FOR,
)
NIC_MISSING = FaultKind(
    "nic_missing",
    NIC,
    REBOOT,
    "the card is gone, or does not answer",
    _CARD,
    "NVSentinel takes a device that is missing three times in a row for fatal.",
    DOWN_FOR,
)
FLAPPING = FaultKind(
    "port_flapping", NIC, INSPECT, "the link keeps going down", _CABLE, "gpud uses the same rate."
)
SYMBOL_ERROR = FaultKind("symbol_error", NIC, NOTHING, "a symbol error on the link")
LINK_RECOVERY = FaultKind("link_recovery", NIC, NOTHING, "the link had to be trained again")
RECEIVE_ERROR = FaultKind("receive_error", NIC, NOTHING, "a packet came damaged or was dropped")
INTEGRITY_ERROR = FaultKind(
    "link_integrity", NIC, INSPECT, "the link's errors passed the port's own limit", _CABLE
)
PORT_ERRORS = FaultKind(
    "port_errors",
    NIC,
    INSPECT,
    "the port counts many errors",
    _CABLE,
    "NVSentinel uses the same rates.",
)

COUNTERS = {
    "link_downed": LINK_DOWN,
    "symbol_error": SYMBOL_ERROR,
    "link_error_recovery": LINK_RECOVERY,
    "port_rcv_errors": RECEIVE_ERROR,
    "rx_drops": RECEIVE_ERROR,
    "local_link_integrity_errors": INTEGRITY_ERROR,
    "excessive_buffer_overrun_errors": INTEGRITY_ERROR,
}
"""What each of a port's counters in /sys counts."""

_HOUR: Threshold[timedelta] = Threshold("port_error_period", timedelta(hours=1))
FLAPS = Rate(
    (LINK_DOWN,),
    Threshold("port_flaps", 3),
    Threshold("port_flap_period", timedelta(hours=12)),
    FLAPPING,
)
ERROR_RATES = (
    Rate((SYMBOL_ERROR,), Threshold("symbol_errors", 120), _HOUR, PORT_ERRORS),
    Rate((LINK_RECOVERY,), Threshold("link_recoveries", 300), _HOUR, PORT_ERRORS),
    Rate((RECEIVE_ERROR,), Threshold("receive_errors", 36_000), _HOUR, PORT_ERRORS),
)

ALL = (
    LINK_DOWN, LINK_UP, UNPLUGGED, CABLE_ERROR, OVERHEATED, FIRMWARE, NIC_FAILED,
    RECOVERED, PORT_DOWN, PORT_IDLE, PORT_SLOW, NIC_MISSING, FLAPPING, SYMBOL_ERROR,
    LINK_RECOVERY, RECEIVE_ERROR, INTEGRITY_ERROR, PORT_ERRORS,
)  # fmt: skip
