"""The causes of repair. For a node with no open repair, the first that has a reason opens one."""

from nodeward.protocol.repairs import CauseName
from nodeward.repair.flow.causes.base import Cause
from nodeward.repair.flow.causes.fault import FaultCause

CAUSES: dict[str, Cause] = {CauseName.FAULT: FaultCause()}
