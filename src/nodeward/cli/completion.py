"""`nodeward completion`"""

import click
from click.shell_completion import get_completion_class

from nodeward.cli.output import write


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
    completer = get_completion_class(shell)
    assert completer
    write(completer(ctx.find_root().command, {}, "nodeward", "_NODEWARD_COMPLETE").source())
    return 0
