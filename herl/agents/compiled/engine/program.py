"""A recording of kernel calls, and the memory that they work on."""

import ctypes
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from herl.agents.compiled.engine import jit
from herl.agents.compiled.engine.kernels import GRADIENT_WIDTH, PORT_FIELDS, ROWS
from herl.agents.compiled.engine.runner import WORK, Register, Runner, Task, aligned
from herl.core.types import Array

FEATURE_BYTES = 4 * ROWS
SCHEDULES = 64
"""How many schedules a program remembers."""


@dataclass(eq=False)
class Buffer:
    """Room for a tile. Where it lies is decided when the recording ends."""

    width: int
    uses: list[tuple[int, int]] = field(default_factory=list)
    """The stage and the number of each call that names it."""


class Place(NamedTuple):
    """A position in a buffer, in bytes."""

    buffer: Buffer
    offset: int = 0


Argument = int | Register | Place


@dataclass
class _Stage:
    """Work that may be done in any order, once all earlier stages are done."""

    section: str
    tiled: bool
    tasks: list[list[tuple[jit.Kernel, tuple[Argument, ...]]]] = field(default_factory=list)
    spans: list[tuple[int, int]] = field(default_factory=list)
    """Where each task begins and ends in the code."""


class Program:
    """Records one update, and replays it for each batch of a block.

    Stages alternate between work on each tile of rows and work on the whole batch, such as a weight's
    gradient. They belong to named sections, and each update says which sections it takes part in.

    Args:
        rows: The most rows that any batch has.
    """

    def __init__(self, rows: int) -> None:
        self.tiles, self.processor = -(-rows // ROWS), jit.host()
        self._stages: list[_Stage] = []
        self._calls = 0
        self._buffers: list[Buffer] = []
        self._constants: dict[tuple[float, int], Array] = {}
        self._tensors: list[Tensor] = []
        self._ports: dict[Hashable, tuple[ctypes.Array, int]] = {}
        self._schedules: dict[Hashable, Array] = {}
        self._runner: Runner | None = None

    def for_each_tile(self, section: str) -> None:
        """The following calls are made for every tile."""
        self._stages.append(_Stage(section, True, [[]]))

    def for_whole_batch(self) -> None:
        """The following calls are made once. They may run beside others that were announced in this way."""
        if self._stages[-1].tiled:
            self._stages.append(_Stage(self._stages[-1].section, False))
        self._stages[-1].tasks.append([])

    @property
    def section(self) -> str:
        return self._stages[-1].section

    def call(self, kernel: Callable[..., None], *arguments: Argument, **constants: Any) -> None:
        self._stages[-1].tasks[-1].append((jit.Kernel(kernel, tuple(constants.items())), arguments))
        self._calls += 1
        for argument in arguments:
            if isinstance(argument, Place):
                argument.buffer.uses.append((len(self._stages), self._calls))

    def allocate(self, width: int) -> Place:
        self._buffers.append(Buffer(width))
        return Place(self._buffers[-1])

    def constant(self, number: float, count: int = ROWS) -> int:
        """The address of `count` copies of a number."""
        if (number, count) not in self._constants:
            self._constants[number, count] = aligned(count)
            self._constants[number, count][:] = number
        return self._constants[number, count].ctypes.data

    def address(self, tensor: Tensor) -> int:
        """Where a contiguous float32 tensor lies. The program keeps it alive."""
        self._tensors.append(tensor.detach())
        return tensor.data_ptr()

    def port(self, name: Hashable, width: int) -> int:
        """The address at which `run` describes the array of this name to `kernels.read` or `write`."""
        port, _ = self._ports.setdefault(name, ((ctypes.c_int64 * PORT_FIELDS)(), width))
        return ctypes.addressof(port)

    def run(self, sections: tuple[tuple[str, ...], ...], arrays: Mapping[Any, Array], threads: int) -> None:
        """Make K updates, each of the given sections. `arrays` has one [K, B, width] for each port."""
        held = []
        for name, (port, width) in self._ports.items():
            array = arrays[name]
            if array.dtype not in (np.float32, np.float64, np.bool_):
                array = array.astype(np.float32)
            if array.shape[::2] != (len(sections), width) or array.ndim != 3:
                raise ValueError(f"{name} has the shape {array.shape}, not ({len(sections)}, rows, {width}).")
            port[:] = [array.ctypes.data, array.shape[1], array.itemsize, *array.strides]
            held.append(array)
        self._runner = self._runner or self._link()
        if sections not in self._schedules:
            if len(self._schedules) >= SCHEDULES:
                self._schedules.clear()
            self._schedules[sections] = self._schedule(sections)
        self._runner.run(self._schedules[sections], threads)

    def _schedule(self, sections: Sequence[Sequence[str]]) -> Array:
        tasks: list[Task] = []
        for update, wanted in enumerate(sections):
            for stage in self._stages:
                if stage.section in wanted:
                    after, tiles = len(tasks), range(self.tiles if stage.tiled else 1)
                    tasks += [Task(*span, tile, update, after) for span in stage.spans for tile in tiles]
        return np.array(tasks, np.int64)

    def _link(self) -> Runner:
        """Compile the kernels, lay out the buffers, and turn the calls into the runner's code.

        What one stage alone uses lies in the thread's scratch memory, which stays in its cache from tile to
        tile. Only what a later stage reads is kept for each tile.
        """
        used = [buffer for buffer in self._buffers if buffer.uses]
        local = {
            each: (each.uses[0][1], each.uses[-1][1]) for each in used if each.uses[0][0] == each.uses[-1][0]
        }
        scratch, scratch_width = _lay_out(local)
        kept, kept_width = _lay_out(
            {each: (each.uses[0][0], each.uses[-1][0]) for each in used if each not in local}
        )
        # With a stride near a multiple of 4 kB, a feature's tiles would all compete for the same cache sets.
        kept_width += GRADIENT_WIDTH + (7 - kept_width - GRADIENT_WIDTH) % 16

        def encode(argument: Argument) -> tuple[int, Register]:
            if isinstance(argument, Place):
                starts, base = (
                    (scratch, Register.SCRATCH) if argument.buffer in local else (kept, Register.KEPT)
                )
                return starts[argument.buffer] * FEATURE_BYTES + argument.offset, base
            return (0, argument) if isinstance(argument, Register) else (argument, Register.ZERO)

        kernels = [kernel for stage in self._stages for task in stage.tasks for kernel, _ in task]
        addresses = jit.addresses([WORK, *kernels], self.processor)
        code: list[int] = []
        for stage in self._stages:
            for task in stage.tasks:
                begin = len(code)
                for kernel, arguments in task:
                    code += [addresses[kernel], len(arguments)]
                    code += [word for argument in arguments for word in encode(argument)]
                stage.spans.append((begin, len(code)))
        return Runner(addresses[WORK], code, scratch_width * ROWS, kept_width * ROWS, self.tiles)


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
