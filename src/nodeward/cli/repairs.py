"""`nodeward repairs`"""

import getpass
import re
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo

import click

from nodeward.cli import output
from nodeward.cli.flags import Values, flag_group, text_flag, timezone_flag
from nodeward.cli.flags.live import kubernetes_flags
from nodeward.cli.flags.rules import tasks_flag
from nodeward.cli.flags.slurm import journal_flags, was_typed
from nodeward.cli.output import Command, Output
from nodeward.errors import NodewardError, parsed
from nodeward.live.controller.backend import RepairClient
from nodeward.protocol.maintenance import TEST, Maintenance, check_selector, parse_tasks
from nodeward.repair.flow import OperatorRequest, Verb, listing
from nodeward.repair.flow.listing import Told
from nodeward.views import repairs as view
from nodeward.words import some_of

_REQUESTS = {
    Verb.APPROVE: "Let a repair go ahead now, or a stuck one try again.\n\n"
    "It accepts every cost but a disruption budget, and passes the brake and the breaker but not the caps.",
    Verb.CANCEL: "End a repair and return the node as it is. The same fault opens no new one.",
    Verb.RELEASE: "Return a node that is stuck or waits for a person's work, on your word that it is fit.\n\n"
    "One that maintenance holds is checked first.",
}


class _Verbs(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Put the verb first. Without one, it is `list`."""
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


def _client(values: Values) -> RepairClient:
    kubeconfig, journal = values.pop("kubeconfig"), values.pop("journal")
    if journal is not None:
        from nodeward.slurm.live.journal import SlurmRepairClient

        return SlurmRepairClient(journal)
    from nodeward.kubeapi.repairs import KubernetesRepairClient

    return KubernetesRepairClient(kubeconfig.connect())


_client_flags = flag_group("client", _client, kubernetes_flags, journal_flags)


def _verb(name: str, text: str, example: str = "") -> Callable[[Command], click.Command]:
    """Declare a subcommand, whose help ends with an example of its arguments."""
    usage = f"nodeward repairs {name} {example}".strip()
    return command.command(name, help=f"{text}\n\n\b\nExample:\n  {usage}")


@_verb(
    "list",
    "List the open repairs. The status is 1 if one, the brake or the controller needs a person.",
    "--finished",
)
@click.option("--finished", is_flag=True, help="List the finished ones too.")
@_client_flags
@output.flags("csv")
def list_repairs(client: RepairClient, finished: bool, output: Output) -> int:
    overview = client.overview()
    states = [s for record in overview.records.values() for s in record.all if s.open or finished]
    output.emit(
        found := listing.listing_of(overview, states, finished=finished),
        view.show_list,
        csv=view.list_as_csv,
    )
    return found.needs_person(datetime.now(UTC))


@_verb("show", "Show each step of a node's repairs.", "gpu-042")
@click.argument("node")
@_client_flags
@output.flags()
def show(client: RepairClient, node: str, output: Output) -> int:
    overview = client.overview()
    states = listing.record_of(overview, node, acts=False).all
    output.emit(listing.listing_of(overview, states), view.show_stories)
    return states[-1].needs_person


def _add_request_verb(verb: Verb) -> None:
    @_verb(verb.value, _REQUESTS[verb], "gpu-042")
    @click.argument("nodes", nargs=-1, required=True, metavar="NODE...")
    @_client_flags
    @output.flags()
    def ask(client: RepairClient, nodes: tuple[str, ...], output: Output) -> int:
        overview = client.overview()
        states = [
            listing.record_of(overview, node, acts=True).repair for node in dict.fromkeys(nodes)
        ]
        for state in states:
            listing.check_request(state, verb)
        for state in states:
            asked = OperatorRequest(uuid.uuid4().hex[:12], state.id, verb, _user())
            client.request(state.node, asked)
        message = f"The controller is asked to {verb} {some_of([state.node for state in states])}."
        output.emit(Told(message, [state.id for state in states]), view.show_told)
        return 0


for _each in _REQUESTS:
    _add_request_verb(_each)


@_verb(
    "start",
    "Ask for maintenance of sound nodes. It goes in waves, after any faults, and halts at the first failure.",
    "--selector pool=a100 --task driver,reboot --reason 'Driver 580'",
)
@click.argument("nodes", nargs=-1, metavar="[NODE]...")
@text_flag(
    "--selector", "KEY=VALUE", "The nodes with these labels; on Slurm, partition= or features=.", ""
)
@tasks_flag
@click.option(
    "--test", is_flag=True, help="Run the long test: after any --task, or else once a node is idle."
)
@text_flag("--reason", "TEXT", "Why, for those who see the nodes go.", "")
@text_flag("--not-before", "TIME", "When it may begin, such as 2027-01-05T22:00.")
@text_flag("--not-after", "TIME", "When the last drain may begin.")
@text_flag("--name", "NAME", "What to call it. Default: its first task and the time.")
@timezone_flag()
@_client_flags
@output.flags()
def start(
    client: RepairClient,
    nodes: tuple[str, ...],
    selector: str,
    task: tuple[str, ...],
    test: bool,
    reason: str,
    not_before: str | None,
    not_after: str | None,
    name: str | None,
    zone: tzinfo | None,
    output: Output,
) -> int:
    now = datetime.now(UTC)
    if not nodes and not selector:
        raise click.UsageError("name some nodes, or give --selector")
    if test and TEST not in task:
        task = parsed(
            "--test", f"{','.join(task) if was_typed('task') else ''},{TEST}", parse_tasks
        )
    parsed("--selector", selector, check_selector)
    opens, closes = _time("--not-before", not_before, zone), _time("--not-after", not_after, zone)
    if closes and closes <= max(now, opens or now):
        raise click.UsageError("--not-after must be in the future, and later than --not-before")
    name = name or f"{task[0]}-{now:%Y%m%d-%H%M%S}"
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name):
        raise click.UsageError("--name takes up to 63 small letters, digits and dashes")
    client.start(
        name,
        Maintenance(task, tuple(dict.fromkeys(nodes)), selector, reason, _user(), opens, closes),
    )
    message = f"Maintenance {name} is asked for. `nodeward repairs` shows its progress."
    output.emit(Told(message, maintenance=name), view.show_told)
    return 0


def _time(flag: str, text: str | None, zone: tzinfo | None) -> datetime | None:
    def parse(given: str) -> datetime:
        try:
            time = datetime.fromisoformat(given)
            return (time if time.tzinfo else time.replace(tzinfo=zone)).astimezone(UTC)
        except (ValueError, OverflowError):
            raise ValueError(f"{given!r} is not a time such as 2027-01-05T22:00") from None

    return parsed(flag, text, parse) if text else None


@_verb(
    "stop",
    "Cancel maintenance. Nodes whose tasks have begun are seen through.",
    "reboot-20270105-220000",
)
@click.argument("name")
@_client_flags
@output.flags()
def stop(client: RepairClient, name: str, output: Output) -> int:
    request = next((each for each in client.overview().maintenance if each.name == name), None)
    if request is None:
        raise NodewardError(f"there is no maintenance {name}; `nodeward repairs` lists them")
    if request.status and request.status.stage.is_over:
        raise NodewardError(f"maintenance {name} is {request.status.stage} already")
    client.cancel(request)
    output.emit(Told(f"Maintenance {name} is cancelled.", maintenance=name), view.show_told)
    return 0


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""


@_verb("pause", "Begin no cordon, eviction, reset or reboot. Repaired nodes still return.")
@_client_flags
@output.flags()
def pause(client: RepairClient, output: Output) -> int:
    client.pause()
    output.emit(Told("Repairs are paused."), view.show_told)
    return 0


@_verb("resume", "Go on after a pause, or close the circuit breaker.")
@_client_flags
@output.flags()
def resume(client: RepairClient, output: Output) -> int:
    client.resume()
    output.emit(Told("Repairs go on."), view.show_told)
    return 0


@_verb("export", "Write the repairs as outages, for `nodeward report --outages`.", "> outages.csv")
@click.option(
    "-o",
    "--output",
    "form",
    type=click.Choice(["csv", "json", "table"], case_sensitive=False),
    default="csv",
    help="The form of the result.",
)
@_client_flags
def export(client: RepairClient, form: str) -> int:
    outages = listing.outages_of(client.overview())
    Output(form, full=True).emit(outages, view.show_outages, csv=view.outages_as_csv)
    return 0
