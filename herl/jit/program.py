"""Puts kernel calls in an order that threads can share, and lays out the memory that the calls work on."""

import ctypes
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from herl.core import Array
from herl.jit import machine_code
from herl.jit.kernels import GRADIENT_WIDTH, ROWS
from herl.jit.runner import WORK, Register, Runner, WorkItem

FEATURE_BYTES = 4 * ROWS


@dataclass(eq=False)
class Buffer:
    """Room for `width` features of each tile of rows, which is found when the program is linked.

    A buffer with `memory` exists only once instead, and all tiles share it.
    """

    width: int
    memory: Array | None = None
    stage: int = 0
    """The last stage that writes to it."""
    uses: list[tuple[int, int]] = field(default_factory=list)
    """The stage and the number of each call that names it."""


class Place(NamedTuple):
    """A position in a buffer, in bytes."""

    buffer: Buffer
    offset: int = 0

    def after(self, floats: int) -> "Place":
        return Place(self.buffer, self.offset + 4 * floats)


Argument = int | Register | Place
Calls = list[tuple[machine_code.Kernel, tuple[Argument, ...]]]


class Program:
    """The kernel calls of each variant of a step, in stages. A stage begins when all earlier ones are done.

    An odd stage has one task, which is done for each tile of rows. An even stage has work on the whole batch:
    its first task computes what all rows share, and each further one trains or averages a part of a network.

    Args:
        rows: The most rows that any batch has.
    """

    def __init__(self, rows: int) -> None:
        self.tiles, self.processor = -(-rows // ROWS), machine_code.host()
        self._stages: dict[int, list[Calls]] = defaultdict(lambda: [[]])
        self._first_stage, self._stage, self._calls, self._is_in_task = 0, 1, 0, False
        self._buffers: dict[Buffer, None] = {}
        self._ports: dict[Hashable, tuple[ctypes.Array, int]] = {}
        self._variants: dict[Hashable, range] = {}

    def finish_variant(self, name: Hashable) -> None:
        """Name the calls that were added since the last variant, and make the program ready to run."""
        self._variants[name] = range(self._first_stage, self._stage + 2)
        self._first_stage, self._stage = self._stage + 3, self._stage + 4
        self._link()
        self._cached_schedule = lru_cache(maxsize=64)(self._schedule)

    def call(self, kernel: Callable[..., None], *arguments: Argument, **constants: Any) -> None:
        """Add a call, whose first argument is the place of its result.

        A shared result is computed once, as early as its inputs allow. Other calls stay in the current stage,
        where their tiles remain in the cache, until one of them needs a sum over the whole batch.
        """
        buffers = [each.buffer for each in arguments if isinstance(each, Place)]
        ready = max(self._first_stage, *(each.stage for each in buffers))
        if self._is_in_task:
            stage = self._stage + 1
        elif buffers[0].memory is not None:
            stage = buffers[0].stage = ready + ready % 2
        else:
            if ready > self._stage:
                self.wait_for_tasks()
            stage = buffers[0].stage = self._stage
        task = self._stages[stage][-1 if self._is_in_task else 0]
        task.append((machine_code.Kernel(kernel, tuple(constants.items())), arguments))
        self._calls += 1
        for buffer in buffers:
            if buffer.memory is None:
                buffer.uses.append((stage, self._calls))
                self._buffers[buffer] = None

    @contextmanager
    def task(self) -> Iterator[None]:
        """The calls in this context are made once, after the current stage and beside other such tasks."""
        self._stages[self._stage + 1].append([])
        self._is_in_task = True
        yield
        self._is_in_task = False

    def wait_for_tasks(self) -> None:
        self._stage += 2

    def port(self, name: Hashable, width: int) -> int:
        """The address of a port, where `run` tells `kernels.read` or `write` of the array of this name."""
        port, _ = self._ports.setdefault(name, ((ctypes.c_int64 * 2)(), width))
        return ctypes.addressof(port)

    def run(self, variants: tuple[Hashable, ...], arrays: Mapping[Any, Array], threads: int) -> None:
        """Make K steps of these variants. Each of their ports needs [K, B, width], [K, B] or [K]."""
        # The ports hold only addresses, so this dict keeps any converted array alive.
        held = {name: np.ascontiguousarray(arrays[name], np.float32) for name in self._ports.keys() & arrays}
        for name, array in held.items():
            port, width = self._ports[name]
            steps, rows, features = (*array.shape, 1, 1)[:3]
            if (steps, features) != (len(variants), width) or array.ndim > 3:
                raise ValueError(f"{name} has the shape {array.shape}, not ({len(variants)}, rows, {width}).")
            port[:] = [array.ctypes.data, rows]
        self._runner.run(self._cached_schedule(variants), threads)

    def _schedule(self, variants: tuple[Hashable, ...]) -> Array:
        """The tasks [N, 5] of K steps."""
        items: list[WorkItem] = []
        for step, variant in enumerate(variants):
            for stage in self._variants[variant]:
                after, tiles = len(items), range(self.tiles if stage % 2 else 1)
                items += [WorkItem(*span, tile, step, after) for span in self._spans[stage] for tile in tiles]
        return np.array(items, np.int64)

    def _link(self) -> None:
        """Compile the kernels, lay out the buffers, and turn the calls into the runner's code.

        What one stage alone uses lies in the thread's scratch memory, which stays in its cache from tile to
        tile. Only what a later stage reads is kept for each tile.
        """
        lives = {each: (min(each.uses), max(each.uses)) for each in self._buffers}
        local = {each: (first[1], last[1]) for each, (first, last) in lives.items() if first[0] == last[0]}
        lasting = {each: (first[0], last[0]) for each, (first, last) in lives.items() if each not in local}
        scratch, scratch_width = _lay_out(local)
        kept, kept_width = _lay_out(lasting)
        # With a stride near a multiple of 4 kB, a feature's tiles would all compete for the same cache sets.
        kept_width += GRADIENT_WIDTH + (7 - kept_width - GRADIENT_WIDTH) % 16

        def encode(argument: Argument) -> tuple[int, Register]:
            if not isinstance(argument, Place):
                return (0, argument) if isinstance(argument, Register) else (argument, Register.ZERO)
            buffer, offset = argument
            if buffer.memory is not None:
                return buffer.memory.ctypes.data + offset, Register.ZERO
            starts, base = (scratch, Register.SCRATCH) if buffer in local else (kept, Register.KEPT)
            return starts[buffer] * FEATURE_BYTES + offset, base

        tasks = [(stage, task) for stage, tasks in self._stages.items() for task in tasks if task]
        kernels = [kernel for _, task in tasks for kernel, _ in task]
        addresses = machine_code.addresses([WORK, *kernels], self.processor)
        code: list[int] = []
        self._spans: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for stage, task in tasks:
            begin = len(code)
            for kernel, arguments in task:
                code += [addresses[kernel], len(arguments)]
                code += [word for argument in arguments for word in encode(argument)]
            self._spans[stage].append((begin, len(code)))
        self._runner = Runner(addresses[WORK], code, scratch_width * ROWS, kept_width * ROWS, self.tiles)


def _lay_out(lives: Mapping[Buffer, tuple[int, int]]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's first feature, and the features in all. Buffers that never live together share room."""
    starts: dict[Buffer, int] = {}
    alive: list[Buffer] = []
    for buffer in sorted(lives, key=lives.__getitem__):
        alive = sorted((each for each in alive if lives[each][1] >= lives[buffer][0]), key=starts.__getitem__)
        start = 0
        for other in alive:
            if start + buffer.width <= starts[other]:
                break
            start = max(start, starts[other] + other.width)
        starts[buffer] = start
        alive.append(buffer)
    return starts, max((start + buffer.width for buffer, start in starts.items()), default=0)
