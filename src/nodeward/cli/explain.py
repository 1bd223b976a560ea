"""`nodeward explain`"""

import click

from nodeward import health
from nodeward.cli import config, output
from nodeward.sources.nvidia.explanation import explain as explain_text
from nodeward.views import explain as view


@click.command("explain", context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, required=True, metavar="CODE")
@config.flag
@output.flags()
def command(words: tuple[str, ...], policy: health.Policy, output: output.Output) -> int:
    """Say what an Xid means, and what to do about it.

    CODE is an Xid, an SXid or a line pasted from a log.

    \b
    Examples:
      nodeward explain 94
      nodeward explain SXid 20034
    """
    output.emit(explain_text(" ".join(words), policy), view.show)
    return 0
