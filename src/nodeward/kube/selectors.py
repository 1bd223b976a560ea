"""Label selectors as kubectl's `-l` spells them."""

import re

from nodeward.kube.meta import Expression, Selector

_KEY, _VALUE = r"[A-Za-z0-9][\w./-]*", r"[\w.-]*"
_TERM = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_KEY})|(?P<key>{_KEY})(?:"
    rf"\s*(?P<sign>==?|!=|[<>])\s*(?P<value>{_VALUE})"
    rf"|\s+(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\)"
    r")?)\s*(?:,(?!\s*$)|$)",
    re.ASCII,
)


def parse_selector(text: str) -> Selector:
    expressions, place = [], 0
    while text[place:].strip():
        if not (term := _TERM.match(text, place)):
            raise ValueError(
                f"{text[place:].strip()!r} is not a selector; write it like app=web, "
                "tier!=batch, 'zone in (a,b)' or '!spot'"
            )
        expressions.append(_expression(term))
        place = term.end()
    return Selector(tuple(expressions))


def _expression(term: re.Match[str]) -> Expression:
    if term["absent"]:
        return Expression(term["absent"], "DoesNotExist")
    key, operator = term["key"], term["sign"] or term["word"]
    if not operator:
        return Expression(key, "Exists")
    values = tuple(value.strip() for value in (term["value"] or term["values"] or "").split(","))
    if operator in ("<", ">"):
        if not values[0].isdecimal():
            raise ValueError(f"{operator} needs a whole number, not {values[0]!r}")
        return Expression(key, "Lt" if operator == "<" else "Gt", values)
    return Expression(key, "NotIn" if operator in ("!=", "notin") else "In", values)
