"""Works through a table of kernel calls, on any number of threads and without the GIL.

Threads take the next task as they become free. No sum depends on who does a task, so neither does the result,
and a helper that comes late or never holds nobody up.
"""

import ctypes
import sys
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from herl.core import Array
from herl.core.threads import offer
from herl.jit.builder import Integer, Pointer, Variable, integer, local, loop, repeat_while, when
from herl.jit.machine_code import Kernel

MOST_ARGUMENTS = 16
SPINS = 20_000
"""A waiting thread checks a counter this often, for about ten microseconds, before it starts to sleep."""


class Register(IntEnum):
    """A call's argument is a constant plus one of these."""

    ZERO = 0
    SCRATCH = 1
    """The address of the thread's own memory."""
    KEPT = 2
    """The address of the tile's own memory."""
    KEPT_STRIDE = 3
    """Floats from one tile's memory to the next one's."""
    TILE = 4
    STEP = 5


class WorkItem(NamedTuple):
    """A task: kernel calls that one thread makes in a row, for one tile of one step."""

    begin: int
    """Where they begin in the code. Each is a kernel's address, a count n, and n (constant, register)."""
    end: int
    tile: int
    step: int
    after: int
    """How many tasks must be done before this one starts."""


def work(
    scratch: Integer,
    leave_after: Integer,
    counters: Pointer,
    tasks: Pointer,
    count: Integer,
    code: Pointer,
    kept: Integer,
    kept_stride: Integer,
    sleep: Pointer,
    nap: Integer,
) -> None:
    """What each thread runs. It takes tasks until none is left, then waits until `leave_after` are done."""
    taken, done = counters, counters.offset(1, "i64")
    registers, arguments = local(f"[{len(Register)} x i64]"), local(f"[{MOST_ARGUMENTS} x i64]")

    def wait_for(wanted: Integer) -> None:
        spins = Variable(integer(0))
        with repeat_while(lambda: done.counter() < wanted):
            spins.value += 1
            with when(integer(SPINS) < spins.value):
                sleep.call(nap)

    index = Variable(taken.increment())
    with repeat_while(lambda: index.value < count):
        fields = len(WorkItem._fields)
        begin, end, tile, step, after = (tasks.integer(index.value * fields + each) for each in range(fields))
        values = (integer(0), scratch, kept + tile * kept_stride * 4, kept_stride, tile, step)
        for register, value in zip(Register, values, strict=True):
            registers.set_integer(int(register), value)
        wait_for(after)
        position = Variable(begin)
        with repeat_while(lambda: position.value < end):
            call = code.offset(position.value, "i64")
            for each in loop(call.integer(1)):
                constant, selected = call.integer(2 * each + 2), call.integer(2 * each + 3)
                arguments.set_integer(each, constant + registers.integer(selected))
            call.integer(0).pointer().call(arguments)
            position.value += 2 * call.integer(1) + 2
        done.increment()
        index.value = taken.increment()
    wait_for(leave_after)


WORK = Kernel(work)


def aligned(floats: int) -> Array:
    """Zeros that begin at a cache line, so that no vector straddles two."""
    memory = np.zeros(floats + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:floats]


class Runner:
    """A program's code and memory.

    Args:
        entry: The address of `work`.
        scratch_size: Floats that each thread needs.
        kept_stride: Floats that each tile needs.
    """

    def __init__(self, entry: int, code: list[int], scratch_size: int, kept_stride: int, tiles: int) -> None:
        self._work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(entry)
        self._code, self._kept = np.array(code, np.int64), aligned(kept_stride * tiles)
        self._scratch_size = scratch_size
        self._scratches: list[Array] = []
        self._constants = (self._code.ctypes.data, self._kept.ctypes.data, kept_stride, *_sleep())

    def run(self, tasks: Array, threads: int) -> None:
        """Return when all the tasks [N, 5] are done."""
        while len(self._scratches) < threads:
            self._scratches.append(aligned(self._scratch_size))
        # A late helper may still look at these counters after the next run has begun, so they are not reused.
        counters = (ctypes.c_int64 * 2)()
        try:
            for scratch in self._scratches[1:threads]:
                offer(partial(self._join, scratch, 0, counters, tasks), threads - 1)
        finally:
            # After an interrupt too, since a helper must not be left with tasks whose arrays are freed.
            self._join(self._scratches[0], len(tasks), counters, tasks)

    def _join(self, scratch: Array, leave_after: int, counters: ctypes.Array, tasks: Array) -> None:
        own = (scratch.ctypes.data, leave_after, ctypes.addressof(counters), tasks.ctypes.data, len(tasks))
        self._work((ctypes.c_int64 * MOST_ARGUMENTS)(*own, *self._constants))


def _sleep() -> tuple[int, int]:
    """The address of the system's function that gives up the core, and its argument for a short while."""
    if sys.platform == "win32":
        function, nap = ctypes.windll.kernel32.Sleep, 0
    else:
        function, nap = ctypes.CDLL(None).usleep, 20
    return ctypes.cast(function, ctypes.c_void_p).value or 0, nap
