"""`nodeward repairs`"""

import functools
import getpass
import uuid
from datetime import UTC, datetime
from typing import Any

import click

from nodeward.cli import output
from nodeward.cli.flags import live_flags, slurm_flags
from nodeward.cli.flags.live_flags import Kubeconfig
from nodeward.cli.output import Command, Output
from nodeward.live.controller.backend import RepairClient
from nodeward.repair.flow import OperatorRequest, Verb, listing
from nodeward.repair.flow.listing import Told
from nodeward.views import repairs as view
from nodeward.words import some_of

_nodes = click.argument("nodes", nargs=-1, required=True, metavar="NODE...")


class _Verbs(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Without a verb, it lists."""
        helps = ("-h", "--help")
        bare = not args or (args[0].startswith("-") and args[0] not in helps)
        verb = next((arg for arg in args if arg in self.commands), "list")
        if bare and not ctx.resilient_parsing:
            at = args.index(verb) if verb in args else len(args)
            args = [verb, *args[:at], *args[at + 1 :]]
        return super().parse_args(ctx, args)


@click.group("repairs", cls=_Verbs)
def command() -> None:
    """See and steer the controller's repairs. Without a command, it lists them.

    \b
    Examples:
      nodeward repairs
      nodeward repairs approve gpu-042
      nodeward repairs export > outages.csv
    """


def _desk(verb: Command) -> Command:
    """Passes the cluster on as `client`."""

    @live_flags.kubernetes
    @slurm_flags.repair_client
    @functools.wraps(verb)
    def wrapper(kubeconfig: Kubeconfig, slurm: RepairClient | None, **others: Any) -> int:
        if slurm:
            return verb(client=slurm, **others)
        from nodeward.kubeapi.repairs import KubernetesRepairClient

        return verb(client=KubernetesRepairClient(kubeconfig.connect()), **others)

    return wrapper


@command.command("list")
@click.option("--finished", is_flag=True, help="List the finished ones too.")
@_desk
@output.flags("csv")
def list_repairs(client: RepairClient, finished: bool, output: Output) -> int:
    """List the open repairs. The status is 1 if one, the brake or the controller needs a person.

    \b
    Example:
      nodeward repairs list --finished
    """
    overview = client.overview()
    states = [s for record in overview.records.values() for s in record.all if s.open or finished]
    output.emit(found := listing.listing_of(overview, states), view.show_list, csv=view.list_as_csv)
    return found.needs_person(datetime.now(UTC))


@command.command("show")
@click.argument("node")
@_desk
@output.flags()
def show(client: RepairClient, node: str, output: Output) -> int:
    """Show each step of a node's repairs.

    \b
    Example:
      nodeward repairs show gpu-042
    """
    overview = client.overview()
    states = listing.record_of(overview, node).all
    output.emit(listing.listing_of(overview, states), view.show_stories)
    return states[-1].needs_person


def _request(client: RepairClient, nodes: tuple[str, ...], verb: Verb, output: Output) -> int:
    overview = client.overview()
    states = [listing.record_of(overview, node).repair for node in dict.fromkeys(nodes)]
    for state in states:
        listing.check_request(state, verb)
    for state in states:
        client.request(state.node, OperatorRequest(uuid.uuid4().hex[:12], state.id, verb, _user()))
    message = f"The controller is asked to {verb} {some_of([state.node for state in states])}."
    output.emit(Told(message, [state.id for state in states]), view.show_told)
    return 0


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""


@command.command("approve")
@_nodes
@_desk
@output.flags()
def approve(client: RepairClient, nodes: tuple[str, ...], output: Output) -> int:
    """Let a repair go ahead now, or a stuck one try again.

    It accepts every cost but a disruption budget, and passes the brake but not the caps.

    \b
    Example:
      nodeward repairs approve gpu-042
    """
    return _request(client, nodes, Verb.APPROVE, output)


@command.command("cancel")
@_nodes
@_desk
@output.flags()
def cancel(client: RepairClient, nodes: tuple[str, ...], output: Output) -> int:
    """End a repair and return the node as it is. The same fault opens no new one.

    \b
    Example:
      nodeward repairs cancel gpu-042
    """
    return _request(client, nodes, Verb.CANCEL, output)


@command.command("release")
@_nodes
@_desk
@output.flags()
def release(client: RepairClient, nodes: tuple[str, ...], output: Output) -> int:
    """Return a node that is stuck or waits for a new card, on your word that it is fit.

    \b
    Example:
      nodeward repairs release gpu-042
    """
    return _request(client, nodes, Verb.RELEASE, output)


@command.command("pause")
@_desk
@output.flags()
def pause(client: RepairClient, output: Output) -> int:
    """Begin no cordon, eviction, reset or reboot. Repaired nodes still return.

    \b
    Example:
      nodeward repairs pause
    """
    client.pause(True)
    output.emit(Told("Repairs are paused."), view.show_told)
    return 0


@command.command("resume")
@_desk
@output.flags()
def resume(client: RepairClient, output: Output) -> int:
    """Go on after a pause.

    \b
    Example:
      nodeward repairs resume
    """
    client.pause(False)
    output.emit(Told("Repairs go on."), view.show_told)
    return 0


@command.command("export")
@click.option(
    "-o",
    "--output",
    "form",
    type=click.Choice(["csv", "json", "table"], case_sensitive=False),
    default="csv",
    help="The form of the result.",
)
@_desk
def export(client: RepairClient, form: str) -> int:
    """Write the repairs as outages, for `nodeward report --outages`.

    \b
    Example:
      nodeward repairs export > outages.csv
    """
    outages = listing.outages_of(client.overview())
    Output(form, full=True).emit(outages, view.show_outages, csv=view.outages_as_csv)
    return 0
