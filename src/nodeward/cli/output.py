"""Results go to standard output; progress, warnings and errors to standard error."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import click
import msgspec

from nodeward.views import data
from nodeward.views.page import Page, printable

Command = Callable[..., int]
Result = TypeVar("Result", bound=msgspec.Struct)
_MOST_WARNINGS = 20


class PipeClosedError(Exception):
    """The reader closed the pipe. It is no OSError, for which click would exit with status 1."""


class Output(NamedTuple):
    form: str
    full: bool

    def emit(
        self,
        result: Result,
        show: Callable[[Page, Result], None],
        *,
        shows_warnings: bool = False,
        **forms: Callable[[Result], str],
    ) -> None:
        """Print the warnings and the result. `forms` renders the forms beside table and JSON.

        If the table `shows_warnings` itself, a terminal does not get them twice.
        """
        if not (shows_warnings and self.form == "table" and sys.stdout.isatty()):
            self.warn(getattr(result, "warnings", ()))
        if self.form == "table":
            show(page := self.page(), result)
            write(str(page))
        else:
            write(forms.get(self.form, data.as_json)(result))

    def page(self) -> Page:
        if not sys.stdout.isatty():
            return Page(full=self.full)
        import shutil

        colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return Page(shutil.get_terminal_size((0, 0)).columns or None, colour=colour, full=self.full)

    def warn(self, warnings: Iterable[str]) -> None:
        warnings = list(warnings)
        for warning in warnings if self.full else warnings[:_MOST_WARNINGS]:
            complain("warning", warning)
        if not self.full and len(warnings) > _MOST_WARNINGS:
            complain("warning", f"and {len(warnings) - _MOST_WARNINGS:,} more; --all shows them")


def flags(*forms: str) -> Callable[[Command], Command]:
    """Add `-o` and `--all`, and pass them on as `output`."""

    def decorate(command: Command) -> Command:
        @click.option(
            "-o",
            "--output",
            "form",
            type=click.Choice(["table", "json", *forms], case_sensitive=False),
            default="table",
            help="The form of the result.",
        )
        @click.option("--all", "full", is_flag=True, help="Do not shorten long lists.")
        @functools.wraps(command)
        def wrapper(form: str, full: bool, **others: Any) -> int:
            return command(output=Output(form, full), **others)

        return wrapper

    return decorate


def write(text: str) -> None:
    with noticing_a_closed_pipe():
        rest = memoryview(text.encode(errors="replace"))
        while rest:  # unbuffered, as under PYTHONUNBUFFERED, a write may take only a part
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()


@contextlib.contextmanager
def noticing_a_closed_pipe() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise PipeClosedError from None


def complain(level: str, message: str) -> None:
    print(f"nodeward: {level}: {printable(message)}", file=sys.stderr)


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Show progress on a terminal, once the work has proved to have more than one step."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def start() -> Callable[..., None]:
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            return functools.partial(bar.update, bar.add_task(title))

        def advance(done: int, total: int) -> None:
            if done < total and sys.stderr.isatty():
                start()(completed=done, total=total)

        yield advance
