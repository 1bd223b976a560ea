"""The agent as a process."""

import logging

from nodeward.live import server
from nodeward.live.agent import Agent, Pace
from nodeward.live.channel import Channel
from nodeward.live.monitor import Monitor
from nodeward.live.server import Address, Reply
from nodeward.live.service import Service
from nodeward.live.site_commands import SiteCommands

log = logging.getLogger(__name__)


def run_agent(
    monitor: Monitor, channel: Channel, commands: SiteCommands, pace: Pace, listen: Address | None
) -> int:
    service = Service()
    agent = Agent(monitor, channel, commands, service, pace)

    def figures() -> Reply:
        from nodeward.views import metrics

        counts = {"events": monitor.events, "unread": monitor.memory.overwritten}
        text = metrics.of_agent(agent.health, writes=agent.writes, errors=service.errors, **counts)
        return Reply(text, metrics.MEDIA)

    def check() -> Reply:
        return server.health_check(service.trouble() or channel.trouble())

    if listen:
        url = server.serve(listen, {"/metrics": figures, "/healthz": check})
        log.info("metrics are at %s/metrics", url)
    service.stop_on_signals()
    agent.run()
    return service.status
