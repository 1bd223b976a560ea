"""The resource through which a node's agent and the controller talk."""

import msgspec

from nodeward.kubeapi.resources import Resource
from nodeward.protocol import health
from nodeward.protocol.stored import Stored


class Orders(Stored, frozen=True):
    order: health.TaskRequest | None = None


class NodeHealth(Resource[Orders, health.NodeHealth]):
    """The controller writes its spec and the agent its status.

    Taking an order and withdrawing it are both conditional writes to it, so only one can happen.
    """

    plural = "nodehealths"

    @property
    def order(self) -> health.TaskRequest | None:
        return self.spec.order if self.spec else None


decode = msgspec.json.Decoder(NodeHealth).decode
