"""The `DataLoader` that a data module hands out."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from typing import Any, TypeVar
from weakref import WeakSet

from torch.utils.data import BatchSampler, DataLoader

from tvdata.loading.at_exit import closed_at_exit
from tvdata.loading.downloads import downloading
from tvdata.loading.order import generator
from tvdata.loading.prefetching import Prefetch
from tvdata.loading.processes import Processes
from tvdata.loading.reader import BatchReader
from tvdata.loading.sampler import BatchRequest, RankSampler
from tvdata.loading.skipping import BatchResult, SkipLog
from tvdata.loading.state import LOADER_VERSION, check_version
from tvdata.loading.threads import on_threads
from tvdata.packing.batch import PackedBatch

# Given a loader and whether this is its first pass: the epoch, the step to start at and the number of earlier
# passes in that epoch, or None to let the loader decide.
Position = Callable[["Loader", bool], tuple[int, int, int] | None]


T = TypeVar("T")


class Live(WeakSet[T]):
    """Things that run in this process. It keeps none alive, and is empty in a pickle or a copy."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Live, ()


class BaseLoader(DataLoader[Any]):
    """A loader whose passes start late and can be ended. A subclass implements `_pass`."""

    def __init__(self, dataset: Any, **options: Any) -> None:
        super().__init__(dataset, **options)
        self._used = False
        self._passes: Live[Generator[PackedBatch, None, None]] = Live()

    def __iter__(self) -> Iterator[PackedBatch]:  # type: ignore[override]
        # A generator starts nothing yet, and Lightning calls `iter` before it has restored its loops.
        batches = self._pass(first=not self._used)
        self._used = True
        self._passes.add(batches)
        closed_at_exit(self)
        return batches

    def _pass(self, first: bool) -> Generator[PackedBatch, None, None]:
        raise NotImplementedError

    def _worker_options(self) -> dict[str, Any]:
        """Return the arguments that the inner `DataLoader` of worker processes takes from this one."""
        names = ("num_workers", "prefetch_factor", "timeout", "worker_init_fn", "multiprocessing_context")
        return {name: getattr(self, name) for name in names}

    def close(self) -> None:
        """End every pass, thread and process. The loader can be used again afterwards."""
        for batches in list(self._passes):
            batches.close()


class Loader(BaseLoader):
    """Yields packed batches. Each pass is the next epoch, unless `position` or `set_epoch` says otherwise.

    Lightning rebuilds a loader from its constructor's arguments with other samplers, so the batches come
    from `rank_sampler` alone, and each argument is kept under its own name.

    Args:
        dataset: The samples of this split.
        rank_sampler: Which samples make up each batch.
        batch_reader: Reads and packs them.
        skip_log: Counts those that were skipped.
        prefetch: Says how far to run ahead.
        position: Asked where a pass starts, when its first batch is wanted.
        maker: What finishes its batches, which must live as long as it does.
        options: Further `DataLoader` arguments.
    """

    def __init__(
        self,
        dataset: Any,
        *,
        rank_sampler: RankSampler,
        batch_reader: BatchReader,
        skip_log: SkipLog,
        prefetch: Prefetch,
        position: Position | None,
        maker: object,
        **options: Any,
    ) -> None:
        super().__init__(dataset, **options)
        self.rank_sampler, self.batch_reader, self.skip_log = rank_sampler, batch_reader, skip_log
        self.prefetch, self.position, self.maker = prefetch, position, maker
        self._reached = (rank_sampler.epoch, 0)
        self._restored: dict[int, int] = {}
        self._idle: Processes | None = None

    def __len__(self) -> int:
        return self.rank_sampler.steps

    def _pass(self, first: bool) -> Generator[PackedBatch, None, None]:
        epoch = self.rank_sampler.epoch
        told = self.position(self, first) if self.position else None
        epoch, start, cycle = told or (epoch, self._restored.get(epoch, 0), 0)
        self._restored = {}
        self.set_epoch(epoch)
        if not isinstance(self.batch_sampler, BatchSampler | None):
            list(self.batch_sampler)  # Lightning's stand-in notes the indices for prediction writers.
        self.set_epoch(epoch + 1)
        if start >= len(self):
            return
        results = self._pack(self.rank_sampler.requests(epoch, start, cycle), epoch + (cycle << 32))
        with closing(results), closing(self.prefetch.ahead(results)) as batches:
            for step, (packed, failures) in enumerate(batches, start + 1):
                self.skip_log.add(failures, len(self.batch_reader.part))
                self._reached = (epoch, step) if step < len(self) else (epoch + 1, 0)
                yield packed

    def _pack(self, requests: Iterator[BatchRequest], epoch: int) -> Generator[BatchResult, None, None]:
        reader = self.batch_reader
        if self.num_workers and not reader.threaded:
            yield from self._in_processes(requests, epoch)
            return
        read, requests = downloading(reader, requests, self.prefetch)
        if self.num_workers == 0:
            yield from map(read, requests)
        else:
            yield from on_threads(read, requests, self.num_workers, self.prefetch, reader.target.pinned)

    def _in_processes(self, requests: Iterator[BatchRequest], epoch: int) -> Iterator[BatchResult]:
        # A pass owns its workers, so a second pass in the middle of it starts others and disturbs nothing.
        workers = self._idle or Processes(
            self.batch_reader,
            self.prefetch,
            int(generator(self.rank_sampler.seed, epoch, self.rank_sampler.rank).randint(2**31)),
            **self._worker_options(),
        )
        self._idle = None
        healthy = False
        try:
            yield from workers.run(requests)
            healthy = True
        except GeneratorExit:
            healthy = True
            raise
        finally:
            if healthy and self._idle is None:
                self._idle = workers
            else:
                workers.close()

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. A Trainer's own epoch takes precedence."""
        self.rank_sampler.move_to(epoch)

    def state_dict(self) -> dict[str, int]:
        """Return the place after the last batch handed out, for loops without a Trainer."""
        return {"version": LOADER_VERSION, "epoch": self._reached[0], "step": self._reached[1]}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Make the next pass go on from `state`."""
        check_version(state, LOADER_VERSION)
        self._reached = (state["epoch"], state["step"])
        self._restored = {state["epoch"]: state["step"]}
        self.rank_sampler.move_to(state["epoch"], restored=True)

    def close(self) -> None:
        super().close()
        if self._idle is not None:
            self._idle.close()
            self._idle = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": None}
