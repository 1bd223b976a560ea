"""What nodeward promises to programs: names, flags and fields.

`python -m tests.surface` writes the JSON Schemas, and adds what is new to surface.txt. It never
takes a line out, so whatever disappears goes on failing the tests.
"""

import importlib
import inspect
import json
from pathlib import Path

import click
import msgspec
from jsonschema import Draft202012Validator

import nodeward
from nodeward.cli import app
from nodeward.logs import KernelKind
from nodeward.sources import BY_KIND
from nodeward.views.data import SCHEMA

ROOT = Path(__file__).parents[1]
RECORD, SCHEMAS, MANUAL = ROOT / "tests/surface.txt", ROOT / "schemas", ROOT / "docs/library.md"
RESULTS = {
    "audit": "sizing.audit.Audit",
    "config": "cli.config.check.Config",
    "doctor": "repair.checkup.Checkup",
    "evidence": "ticket.model.Ticket",
    "explain": "sources.explanation.Explanation",
    "fit": "scheduler.fit.Fit",
    "nodes": "scheduler.allocation.Allocation",
    "plan": "repair.Plan",
    "repairs-approve": "repair.flow.listing.Told",
    "repairs-export": "repair.flow.listing.Outages",
    "repairs-list": "repair.flow.listing.Listing",
    "report": "reliability.report.Report",
    "rightsize": "sizing.rightsize.Rightsizing",
    "scan": "health.Scan",
    "simulate": "simulation.model.results.Simulation",
    "snapshot": "cli.snapshot.Saved",
    "spares": "reliability.spares.estimates.Spares",
    "why": "postmortem.answers.Why",
    "why-failed": "postmortem.answers.Failures",
    "whatif": "scheduler.whatif.WhatIf",
    "whatif-each": "scheduler.whatif.Cases",
    "whatif-slurm": "slurm.answers.whatif.SlurmWhatIf",
}
SUBCLASSES = {"Impact": "slurm.predictor.SlurmImpact", "PodFit": "slurm.answers.fit.JobFit"}
"""What a field may hold in place of the type that it declares."""


def find(name):
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(f"nodeward.{module}"), attribute)


def schema_of(command):
    types = [find(RESULTS[command])]
    known = msgspec.json.schema_components(types)[1]
    bases = [base for base in SUBCLASSES if base in known]
    types += [find(SUBCLASSES[base]) for base in bases]
    (root, *subclasses), parts = msgspec.json.schema_components(types)
    for part in parts.values():
        part.pop("description", None)  # docstrings are for those who read the source
        for field, shape in part.get("properties", {}).items():
            if "default" in shape:  # and so it is always written
                del shape["default"]
                part["required"].append(field)
    for fields in (part.get("properties", {}) for part in parts.values()):
        if {"kind", "code"} <= fields.keys():  # of an event, and each fault source adds its own
            kinds = {"enum": sorted(map(str, [*BY_KIND, *KernelKind]))}
            optional = "anyOf" in fields["kind"]
            fields["kind"] = {"anyOf": [kinds, {"type": "null"}]} if optional else kinds
    for base, subclass in zip(bases, subclasses, strict=True):
        parts[base] = {"anyOf": [parts[base], subclass]}
    result = parts.pop(root["$ref"].rpartition("/")[2])
    typed = command.replace("repairs-", "repairs ").replace("-", " --")
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"The result of nodeward {typed}",
        "type": "object",
        "properties": {"schema": {"const": SCHEMA}, **result["properties"]},
        "required": ["schema", *result["required"]],
        "$defs": parts,
    }


def check(command, result):
    """A published schema leaves room for later fields, but today's output may have no others."""

    def closed(shape):
        if isinstance(shape, dict):
            strict = {"additionalProperties": False} if "required" in shape else {}
            return {key: closed(value) for key, value in shape.items()} | strict
        return list(map(closed, shape)) if isinstance(shape, list) else shape

    Draft202012Validator.check_schema(schema := published(command))
    Draft202012Validator(closed(schema)).validate(result)


def published(command):
    return json.loads((SCHEMAS / f"{command}.json").read_text())


def _fields(shape, parts, path):
    if "$ref" in shape:
        yield from _fields(parts[shape["$ref"].rpartition("/")[2]], parts, path)
    for choice in [*shape.get("anyOf", ()), *shape.get("prefixItems", ())]:
        yield from _fields(choice, parts, path)
    for inner, mark in [("items", "[]"), ("additionalProperties", "{}")]:
        if isinstance(shape.get(inner), dict):
            yield from _fields(shape[inner], parts, path + mark)
    for name, field in shape.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _fields(field, parts, f"{path}.{name}")
    yield from (f"{path} = {value}" for value in shape.get("enum", ()))


def commands(group=app.nodeward, path="nodeward"):
    yield path, group
    context = click.Context(group)
    for name in group.list_commands(context) if isinstance(group, click.Group) else ():
        yield from commands(group.get_command(context, name), f"{path} {name}")


def _flags():
    for path, command in commands():
        yield path
        for option in command.params:
            if isinstance(option, click.Option) and not option.hidden:
                yield from (f"{path} {flag}" for flag in option.opts + option.secondary_opts)
                choices = getattr(option.type, "choices", ())
                yield from (f"{path} {option.opts[-1]} {choice}" for choice in choices)


def _names():
    for name in nodeward.__all__:
        yield f"import {name}"
        if inspect.isfunction(value := getattr(nodeward, name)):
            for place, argument in enumerate(inspect.signature(value).parameters.values()):
                position = f"{place}: " * (argument.kind is not argument.KEYWORD_ONLY)
                yield f"import {name}({position}{argument.name})"
        elif not issubclass(value, Exception):
            members = inspect.getmembers(value, lambda member: isinstance(member, property))
            yield from (f"import {name}.{m}" for m, _ in members if f"{m}`" in MANUAL.read_text())


def promises():
    schemas = {command: schema_of(command) for command in RESULTS}
    fields = (f for name, s in schemas.items() for f in _fields(s, s["$defs"], f"json {name} "))
    return {*_names(), *_flags(), *fields}


def recorded():
    return set(RECORD.read_text().splitlines()) if RECORD.exists() else set()


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | promises())))
    SCHEMAS.mkdir(exist_ok=True)
    for command in RESULTS:
        (SCHEMAS / f"{command}.json").write_text(json.dumps(schema_of(command), indent=1) + "\n")
