"""`--config`, which every command has, and `nodeward config`."""

from collections.abc import Iterator, Mapping
from typing import Any

import click
from msgspec import Struct

from nodeward.cli import config_file, defaults, output
from nodeward.cli.config_file import ConfigFile
from nodeward.views.page import Page, Style

_FILE = "nodeward.config"


class _Flag(click.Option):
    """Reads the file before any other flag is looked at. Its value is the file's policy."""

    def __init__(self, *_: object, expose_value: bool = True) -> None:
        super().__init__(
            ["--config", "--policy", "policy"],
            type=click.Path(readable=False),
            metavar="FILE",
            is_eager=True,
            expose_value=expose_value,
            help="The site's policy and defaults. See `nodeward config --help`.",
        )

    def handle_parse_result(
        self, ctx: click.Context, opts: Mapping[str, Any], args: list[str]
    ) -> tuple[Any, list[str]]:
        path, args = super().handle_parse_result(ctx, opts, args)
        if ctx.resilient_parsing:  # a shell is completing
            return path, args
        file = _file(ctx, path if isinstance(path, str) else None)
        defaults.apply(ctx, file, given=opts.keys())
        if self.expose_value:
            ctx.params["policy"] = file.policy
        return file.policy, args


def _file(ctx: click.Context, path: str | None) -> ConfigFile:
    """A command that another runs, as the demo does, has no parent and looks for no file."""
    if path is None and _FILE not in ctx.meta and ctx.parent:
        path = config_file.find()
    if path is not None:
        ctx.meta[_FILE] = config_file.load(path, _names(ctx)) if path else ConfigFile()
    file: ConfigFile = ctx.meta.get(_FILE, ConfigFile())
    return file


def _names(ctx: click.Context) -> list[str]:
    root = ctx.find_root().command
    return root.list_commands(ctx) if isinstance(root, click.Group) else []


flag = click.option(cls=_Flag)
"""For a command that wants the file's `policy`."""


def with_flag(command: click.Command) -> click.Command:
    for each in defaults.family(command):
        if not any(isinstance(parameter, _Flag) for parameter in each.params):
            each.params.append(_Flag(expose_value=False))
    return command


class Default(Struct, frozen=True):
    command: str
    flag: str
    value: bool | str | list[str]
    key: str
    """Where the file sets it."""


class Config(Struct, frozen=True):
    file: str | None
    actions: int
    """How many faults the file gives an action of its own."""
    defaults: list[Default]


def _defaults(ctx: click.Context, file: ConfigFile) -> Iterator[Default]:
    root = ctx.find_root().command
    assert isinstance(root, click.Group)
    for name in _names(ctx):
        command = root.get_command(ctx, name)
        assert command
        found = {
            option: Default(name, option, value, key)
            for each in defaults.family(command)
            for option, (_, value, key) in defaults.of(each, command, file).items()
        }
        yield from found.values()


def _show(page: Page, config: Config) -> None:
    if config.file is None:
        page.say("There is no configuration file, so the built-in defaults apply.", Style.BOLD)
        page.say("`nodeward config --help` says where one goes.")
        return
    page.say(f"{config.file} is in use.", Style.BOLD)
    if config.actions:
        page.say(f"Faults with an action of their own: {config.actions:,}.")
    page.gap()
    users: dict[tuple[str, str, str], list[str]] = {}
    for item in config.defaults:
        value = ", ".join(item.value) if isinstance(item.value, list) else str(item.value)
        value = ("on" if item.value else "off") if isinstance(item.value, bool) else value
        users.setdefault((item.flag, value, item.key), []).append(item.command)
    if users:
        rows = [[name, value, ", ".join(names)] for (name, value, _), names in users.items()]
        page.table(rows, ["FLAG", "DEFAULT", "FOR"])


@click.command("config")
@output.flags()
@click.pass_context
def command(ctx: click.Context, output: output.Output) -> int:
    """Check the configuration file, and show what it sets.

    The file is that of --config, else of $NODEWARD_CONFIG, else ~/.config/nodeward/config.toml,
    else /etc/nodeward/config.toml. An empty name means none. A flag that you give wins.

    \b
      [defaults]             # for every command that has the flag
      timezone = "UTC"
      allow = ["gang"]
      [defaults.plan]        # any flag of one command
      max-unavailable = 4
      [xid]                  # your own actions
      13 = "inspect"

    \b
    Examples:
      nodeward config
      nodeward config --config site.toml
    """
    file: ConfigFile = ctx.meta[_FILE] if _FILE in ctx.meta else ConfigFile()
    config = Config(file.name or None, len(file.policy.needs), list(_defaults(ctx, file)))
    output.emit(config, _show)
    return 0
