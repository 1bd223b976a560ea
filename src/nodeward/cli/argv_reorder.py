"""What people type from habit, put into the order that click expects."""

from collections.abc import Collection, Sequence

_SWITCHES = ("-A", "--all-namespaces")
_WITH_VALUE = (
    *("-n", "--namespace", "-l", "--selector", "-o", "--output"),
    *("--kubeconfig", "--context", "--config"),
)


def reordered(words: Sequence[str], commands: Collection[str]) -> list[str]:
    """`-n ml fit` as kubectl takes it, and `help fit` and `version` as git and kubectl do."""
    words = list(words)
    if words[:1] == ["help"]:
        return [*words[1:], "--help"]
    if words == ["version"]:
        return ["--version"]
    count = _leading_flags(words)
    flags, rest = words[:count], words[count:]
    if not rest or rest[0] not in commands:
        return words
    # After a subcommand, and before the flags there, so that the later of two still wins.
    place = next((n for n, word in enumerate(rest) if word.startswith("-")), len(rest))
    return [*rest[:place], *flags, *rest[place:]]


def _leading_flags(words: Sequence[str]) -> int:
    count = 0
    while count < len(words) and (word := words[count]).startswith(_SWITCHES + _WITH_VALUE):
        count += 1 + (word in _WITH_VALUE)
    return count
