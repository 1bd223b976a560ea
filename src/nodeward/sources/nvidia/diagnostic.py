"""The output of `dcgmi diag -j`, from DCGM 3 and 4, and what its errors call for."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo
from typing import Any

from nodeward.logs import parse_slot
from nodeward.protocol.actions import INSPECT, NOTHING, REBOOT, REPLACE, RESET_NOW, Need
from nodeward.protocol.node_tests import NodeTestResult
from nodeward.sources.documents import json_documents, objects, whole_number, within
from nodeward.sources.model import Reading, Symptom, latest
from nodeward.sources.nvidia.kinds import DIAGNOSTIC_FAILED
from nodeward.sources.nvidia.readings import GpuReading
from nodeward.words import some_of

_TOPS = ("DCGM Diagnostic", "DCGM GPU Diagnostic")
_SETUP = (18, 21, 22, *range(23, 30), 32, 37, 44, 47, 48, 49, 53, 54, 55, 59, 60, 61, 67, 68)
_NEEDS: dict[int | None, Need] = {
    **dict.fromkeys((*_SETUP, 72, 73, 74, 77, 78, 82, *range(89, 94), 96, 97, 117, 124), NOTHING),
    **dict.fromkeys((4, 6, 81, 83, 84, 85, 125, 127, 128), RESET_NOW),
    **dict.fromkeys((120, 126), REBOOT),
    80: REPLACE,
}
"""By the numbers of dcgm_errors.h, since neither DCGM's severity nor its category tells hardware
from configuration. Any other error needs a look."""
_NOT_RUN = ("skip", "not run")
_LONGEST = 200
_NO_ANSWER = {20, 26, 27, 44, 47, 49, 53, 54, 59, 67, 91, 92, 93, 97, 108, 130}
"""A test was cut short, or DCGM, CUDA or Fabric Manager would not work."""
_SETUP_TESTS = re.compile("persistence|environment|permissions|denylist|library|graphics", re.I)
"""Those of DCGM 3, which may give no error id."""
_SETUP_ERRORS = {error for error, need in _NEEDS.items() if need == NOTHING}
_A_TEST_FAILED = 226
"""An exit status, like those below."""
_CANNOT_RUN = {198: "it has no test for these GPUs", 204: "its program nvvs is not installed"}

_Failure = tuple[str, int | None, str]


def read(text: str, origin: Reading, zone: tzinfo | None) -> Iterator[GpuReading]:
    failures: dict[int | None, list[_Failure]] = defaultdict(list)
    for report in _reports(text):
        for index, found in _results(report):
            failures[index] += found
        if error := _runtime_error(report):
            if not failures:
                raise ValueError(f"the diagnostic did not run: {error}")
            failures[None].append(("last", None, error))
    for index, found in failures.items():
        if found or index is not None:
            unique = tuple(dict.fromkeys(found))
            yield origin.as_a(GpuReading, index=index, partial=True, failed_tests=unique)


def _reports(text: str) -> Iterator[Any]:
    for document in json_documents(text):
        runs = objects(within(document, "iterations") or document)
        yield from (run[top] for run in runs for top in _TOPS if top in run)


def _runtime_error(report: Any) -> str:
    return " ".join(str(within(report, "runtime_error") or "").split())[:_LONGEST]


def _results(
    report: Any, but_for: str | None = None
) -> Iterator[tuple[int | None, list[_Failure]]]:
    """Yield each result that is no skip: its GPU, if it names one, and what went wrong."""
    for category in objects(within(report, "test_categories")):
        if but_for and category.get("category") == but_for:
            continue
        for test in objects(category.get("tests")):
            results = objects(test.get("results"))
            if all(_status(result) in ("pass", *_NOT_RUN) for result in results):
                summary = objects(test.get("test_summary"))
                results += [each for each in summary if _status(each) == "fail"]
            for result in results:
                if _status(result) not in _NOT_RUN:
                    yield _index(result), list(_failures(str(test.get("name")), result))


def _status(result: dict[str, Any]) -> str:
    return str(result.get("status")).strip().lower()


def _index(result: dict[str, Any]) -> int | None:
    if result.get("entity_group", "GPU") != "GPU":
        return None
    return whole_number(result.get("entity_id", result.get("gpu_id", result.get("gpu_ids"))))


def _failures(test: str, result: dict[str, Any]) -> Iterator[_Failure]:
    if _status(result) != "pass":
        warnings = result.get("warnings")
        for warning in objects(warnings) or [{"warning": warnings or "no reason is given"}]:
            message = " ".join(str(warning.get("warning") or warning.get("warnings")).split())
            yield test[:_LONGEST], whole_number(warning.get("error_id")), message[:_LONGEST]


def symptoms(readings: Sequence[Reading]) -> Iterator[Symptom]:
    for gpu in latest(readings, GpuReading, lambda gpu: gpu.failed_tests):
        for test, error, message in gpu.failed_tests or ():
            need = _NEEDS.get(error, INSPECT)
            why = "for a reason of configuration" if need == NOTHING else "of `dcgmi diag`"
            yield Symptom(
                DIAGNOSTIC_FAILED, gpu, f"it failed the {test} test {why}: {message}", need=need
            )


def gpu_ids(listing: str) -> dict[str, int]:
    """Read DCGM's id of each PCI address from the output of `dcgmi discovery -l`."""
    rows = re.findall(r"^\| *(\d+) *\| Name:.*\n\| +\| PCI Bus ID: *([\w:.]+)", listing, re.M)
    return {parse_slot(address): int(number) for number, address in rows}


def judge(output: str, status: int, gpus: Mapping[int, str]) -> tuple[NodeTestResult, str]:
    """Say what one run shows of some GPUs, whose addresses are given by DCGM's ids.

    It is a pass only if it ended in order and each GPU passed a test that computes.
    """
    if status in _CANNOT_RUN:
        return NodeTestResult.SKIPPED, _CANNOT_RUN[status]
    try:
        reports = list(_reports(output))
    except ValueError:
        reports = []
    failures = [(at, *each) for r in reports for at, found in _results(r) for each in found]
    faults: list[str] = []
    of_setup: list[str] = []
    unanswered: list[str] = []
    for index, test, error, message in failures:
        gpu = f"GPU {gpus[index]}, " if index is not None and index in gpus else ""
        is_setup = error in _SETUP_ERRORS or (error is None and _SETUP_TESTS.search(test))
        kind = unanswered if error in _NO_ANSWER else of_setup if is_setup else faults
        kind.append(f"{gpu}{test} test: {message}")
    if faults:
        return NodeTestResult.FAILED, some_of(list(dict.fromkeys(faults)), 2)
    broken = next(filter(None, [*unanswered, *map(_runtime_error, reports)]), "")
    if broken or not reports or status not in (0, _A_TEST_FAILED if failures else 0):
        said = broken or " ".join(output.split())[-_LONGEST:]
        return NodeTestResult.BROKE, f"it ended with status {status}{f': {said}' if said else ''}"
    # The tests of the deployment only look at the software.
    passed = {at for r in reports for at, found in _results(r, but_for="Deployment") if not found}
    setup = f"DCGM finds fault with the configuration: {of_setup[0]}" if of_setup else ""
    if left_out := [pci for index, pci in gpus.items() if index not in passed]:
        return NodeTestResult.SKIPPED, setup or f"it computed nothing on {some_of(left_out)}"
    return NodeTestResult.PASSED, setup
