"""DynamicResources, as far as it shows for a pod with no resource claim. Claims are not simulated."""

from nodeward.scheduler.framework import Incoming, Plugin


def post_filter(incoming: Incoming) -> str | None:
    return "no new claims to deallocate" if incoming.state.features.dynamic_resources else None


PLUGIN = Plugin("DynamicResources", post_filter=post_filter)
