"""Runs tasks in this process, on all of this machine's cores, or on a Dask cluster."""

from collections.abc import Iterator, Sequence
from functools import partial

from nodeward import __version__, files
from nodeward.errors import NodewardError
from nodeward.logs.io.archives import Haul
from nodeward.logs.io.tasks import ReadMode, ReadTask, perform
from nodeward.logs.options import ReadOptions
from nodeward.logs.parse import runs
from nodeward.parallel import cores, pool

_Bundle = list[ReadTask]
_Done = Iterator[tuple[_Bundle, Haul]]


def run(tasks: Sequence[ReadTask], options: ReadOptions, shelf: str) -> _Done:
    """Run the tasks, and yield each bundle of them with its result, in no set order."""
    for task in tasks:
        if task.mode is ReadMode.PIPE:
            yield [task], perform([task], options, shelf)
    bundles = _bundle([t for t in tasks if t.mode is not ReadMode.PIPE], options.piece_bytes // 8)
    if options.dask:
        yield from _on_dask(options.dask, bundles, options, shelf)
    elif len(bundles) > 1 and cores() > 1:
        yield from _on_all_cores(bundles, options, shelf)
    else:
        yield from ((bundle, perform(bundle, options, shelf)) for bundle in bundles)


def _bundle(tasks: list[ReadTask], budget: int) -> list[_Bundle]:
    """Group small files into bundles. The largest go first, so that none is left to the end."""
    bundles: list[_Bundle] = []
    room = 0
    for task in sorted(tasks, key=lambda task: -task.cost):
        if task.cost > room:
            bundles.append([])
            room = budget
        bundles[-1].append(task)
        room -= task.cost
    return bundles


def _on_all_cores(bundles: list[_Bundle], options: ReadOptions, shelf: str) -> _Done:
    from concurrent.futures import as_completed

    with pool(min(cores(), len(bundles))) as executor:
        pending = {executor.submit(perform, bundle, options, shelf): bundle for bundle in bundles}
        for future in as_completed(pending):
            yield pending.pop(future), future.result()


def _version() -> str:
    return __version__


def _on_dask(address: str, bundles: list[_Bundle], options: ReadOptions, shelf: str) -> _Done:
    try:
        import distributed
    except ImportError:
        raise NodewardError("--dask needs nodeward's `dask` extra; install it with that") from None
    try:
        client = distributed.Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NodewardError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=600)
            if (versions := set(client.run(_version).values())) - {__version__}:
                raise NodewardError(f"they run {', '.join(sorted(versions))}")
        except Exception as error:  # whatever a worker raised, or Dask on its behalf
            raise NodewardError(
                f"the Dask cluster at {address} needs workers with nodeward {__version__}: {error}"
            ) from None
        # Dask rebuilds the lists and tuples among a call's arguments, but leaves a partial alone.
        pending = {
            client.submit(partial(_perform_remotely, bundle, options), pure=False): bundle
            for bundle in bundles
        }
        for future in distributed.as_completed(list(pending), loop=client.loop):
            try:
                haul: Haul = future.result()
            except (distributed.KilledWorker, distributed.CancelledError, OSError) as error:
                raise NodewardError(f"the Dask cluster at {address} failed: {error}") from None
            for piece in haul.pieces:
                runs.store(piece.segments, shelf)
            yield pending.pop(future), haul


def _perform_remotely(bundle: _Bundle, options: ReadOptions) -> Haul:
    for task in bundle:
        if not files.exists(task.path):
            raise OSError(f"a worker cannot see {task.path}; all need the logs at the same path")
    return perform(bundle, options, None)
