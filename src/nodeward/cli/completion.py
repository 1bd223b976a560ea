"""`nodeward completion`"""

import click

from nodeward.cli.output import write

VARIABLE = "_NODEWARD_COMPLETE"
"""The environment variable by which a shell asks for completions."""


def offering_files(command: click.Command) -> click.Command:
    """Make the flags that take files complete their names, which click does only for `Path`."""
    from nodeward.cli.config.defaults import leaves

    for each in leaves(command):
        for flag in each.params:
            if (flag.metavar or "").startswith(("FILE", "PATH", "FOLDER")):
                flag.type = click.Path(readable=False)
    return command


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def command(ctx: click.Context, shell: str) -> int:
    """Print the script that makes a shell complete nodeward's commands, flags and files.

    \b
    Examples:
      nodeward completion bash > ~/.local/share/bash-completion/completions/nodeward
      nodeward completion zsh > "${fpath[1]}/_nodeward"
      nodeward completion fish > ~/.config/fish/completions/nodeward.fish
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    write(completer(ctx.find_root().command, {}, "nodeward", VARIABLE).source())
    return 0
