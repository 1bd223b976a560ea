"""The resource through which a node's agent and the controller talk."""

import msgspec

from nodeward.health import node
from nodeward.kubeapi.resources import Resource


class Orders(node.Stored, frozen=True):
    order: node.Order | None = None


class NodeHealth(Resource[Orders, node.NodeHealth]):
    """The controller writes its spec and the agent its status.

    Taking an order and withdrawing it are both conditional writes to it, so only one can happen.
    """

    plural = "nodehealths"

    @property
    def order(self) -> node.Order | None:
        return self.spec.order if self.spec else None


decode = msgspec.json.Decoder(NodeHealth).decode
