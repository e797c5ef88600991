"""Write vector code in Python, and get LLVM's intermediate representation.

A kernel is a function of `Pointer`s and `Integer`s. It runs once, and each operation on them emits an
instruction. So `for index in loop(count)` becomes a loop in the machine code, whereas Python's own `range`
and `if` are unrolled and decided while the code is written. Keyword-only parameters are such constants.
"""

import inspect
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar


class Processor(NamedTuple):
    """What code is written for: LLVM's names for it, and its vector registers."""

    triple: str
    name: str
    features: str
    lanes: int
    """Floats in a vector register."""
    registers: int


@dataclass
class _Function:
    processor: Processor
    stack: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    names: int = 0


_function: ContextVar[_Function] = ContextVar("function")


def write(name: str, kernel: Callable[..., None], constants: dict[str, Any], processor: Processor) -> str:
    """The kernel as an LLVM function whose one parameter points to its arguments, 8 bytes each."""
    function = _Function(processor)
    token = _function.set(function)
    try:
        parameters = inspect.signature(kernel).parameters.values()
        kinds = [each.annotation for each in parameters if each.kind is not each.KEYWORD_ONLY]
        words = [Pointer("%arguments").integer(index) for index in range(len(kinds))]
        pairs = zip(kinds, words, strict=True)
        kernel(*(word.pointer() if kind is Pointer else word for kind, word in pairs), **constants)
    finally:
        _function.reset(token)
    head = f"define void @{name}(ptr %arguments) nounwind {{"
    return "\n".join([head, *function.stack, *function.lines, "ret void", "}"])


def processor() -> Processor:
    return _function.get().processor


def _name() -> str:
    function = _function.get()
    function.names += 1
    return f"v{function.names}"


def _do(*instructions: str) -> None:
    _function.get().lines += instructions


def _emit(instruction: str) -> str:
    name = f"%{_name()}"
    _do(f"{name} = {instruction}")
    return name


def _indices(values: Sequence[int]) -> str:
    return f"<{len(values)} x i32> <{', '.join(f'i32 {value}' for value in values)}>"


class Value:
    """The result of an instruction. As a string it is LLVM's type and name."""

    type: str

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("This value is known only when the kernel runs. Use `when` or `select`.")


class Condition(Value):
    """A truth value, or one for each lane."""

    def __init__(self, name: str, lanes: int | None = None) -> None:
        self.name, self.type = name, f"<{lanes} x i1>" if lanes else "i1"


def _integer_operator(instruction: str) -> Callable[["Integer", "Integer | int"], "Integer"]:
    return lambda left, right: Integer(_emit(f"{instruction} {left}, {integer(right).name}"))


class Integer(Value):
    type = "i64"
    __add__ = __radd__ = _integer_operator("add")
    __sub__ = _integer_operator("sub")
    __mul__ = __rmul__ = _integer_operator("mul")
    __and__ = _integer_operator("and")

    def __lt__(self, other: "Integer | int") -> Condition:
        return Condition(_emit(f"icmp slt {self}, {integer(other).name}"))

    def at_most(self, other: "Integer | int") -> "Integer":
        return Integer(_emit(f"call i64 @llvm.smin({self}, {integer(other)})"))

    def pointer(self) -> "Pointer":
        return Pointer(_emit(f"inttoptr {self} to ptr"))

    def first_lanes(self, lanes: int) -> Condition:
        """True in as many of the lanes as this number says."""
        count = _splat("i32", _emit(f"trunc {self} to i32"), lanes)
        return Condition(_emit(f"icmp slt {_indices(range(lanes))}, {count}"), lanes)


def integer(value: Integer | int) -> Integer:
    return value if isinstance(value, Integer) else Integer(str(value))


def _splat(element: str, scalar: str, lanes: int) -> str:
    """A vector with the scalar in every lane."""
    kind = f"<{lanes} x {element}>"
    first = _emit(f"insertelement {kind} poison, {element} {scalar}, i32 0")
    return _emit(f"shufflevector {kind} {first}, {kind} poison, <{lanes} x i32> zeroinitializer")


def _vector_operator(instruction: str, swap: bool = False) -> Callable[["Vector", Any], "Vector"]:
    def apply(self: "Vector", other: "Vector | float") -> "Vector":
        left, right = (self.like(other), self) if swap else (self, self.like(other))
        return Vector(_emit(f"{instruction} {left}, {right.name}"), self.lanes)

    return apply


def _comparison(name: str) -> Callable[["Vector", "Vector | float"], Condition]:
    return lambda left, right: Condition(_emit(f"fcmp {name} {left}, {left.like(right).name}"), left.lanes)


def _intrinsic(name: str) -> Callable[..., "Vector"]:
    def apply(self: "Vector", *others: "Vector | float") -> "Vector":
        arguments = ", ".join(str(self.like(each)) for each in (self, *others))
        return Vector(_emit(f"call {self.type} @llvm.{name}({arguments})"), self.lanes)

    return apply


class Vector(Value):
    """Floats side by side. Arithmetic is exact to IEEE 754, and is never reordered."""

    def __init__(self, name: str, lanes: int) -> None:
        self.name, self.lanes, self.type = name, lanes, f"<{lanes} x float>"

    __add__ = __radd__ = _vector_operator("fadd")
    __mul__ = __rmul__ = _vector_operator("fmul")
    __sub__, __rsub__ = _vector_operator("fsub"), _vector_operator("fsub", swap=True)
    __truediv__, __rtruediv__ = _vector_operator("fdiv"), _vector_operator("fdiv", swap=True)
    __lt__, __le__, __gt__ = _comparison("olt"), _comparison("ole"), _comparison("ogt")
    __abs__, sqrt = _intrinsic("fabs"), _intrinsic("sqrt")
    # These are NaN if either operand is, as in torch.
    minimum, maximum = _intrinsic("minimum"), _intrinsic("maximum")
    multiply_add = _intrinsic("fmuladd")
    """x.multiply_add(factor, addend) is x * factor + addend, in one instruction where there is one."""

    def like(self, other: "Vector | float") -> "Vector":
        return other if isinstance(other, Vector) else constant(other, self.lanes)

    def shift_bits(self, count: int) -> "Vector":
        """The floats whose bits are these, moved to the left."""
        kind = f"<{self.lanes} x i32>"
        shifted = _emit(f"shl {kind} {_emit(f'bitcast {self} to {kind}')}, splat (i32 {count})")
        return Vector(_emit(f"bitcast {kind} {shifted} to {self.type}"), self.lanes)

    def shuffle(self, other: "Vector", lanes: Sequence[int]) -> "Vector":
        """These lanes of the two vectors laid end to end."""
        return Vector(_emit(f"shufflevector {self}, {other}, {_indices(lanes)}"), len(lanes))


def constant(number: float, lanes: int | None = None) -> Vector:
    # LLVM spells a float as the bits of the double that equals it.
    (rounded,) = struct.unpack("f", struct.pack("f", number))
    return Vector(f"splat (float 0x{struct.pack('>d', rounded).hex()})", lanes or processor().lanes)


def select(condition: Condition, then: Vector, otherwise: Vector | float) -> Vector:
    return Vector(_emit(f"select {condition}, {then}, {then.like(otherwise)}"), then.lanes)


class Pointer(Value):
    """An address. Offsets count floats, and indexing reads or writes a whole vector."""

    type = "ptr"

    def __add__(self, floats: Integer | int) -> "Pointer":
        return self.offset(floats, "float")

    def offset(self, count: Integer | int, element: str) -> "Pointer":
        return Pointer(_emit(f"getelementptr {element}, {self}, {integer(count)}"))

    def __getitem__(self, index: Integer | int) -> Vector:
        return (self + index).load()

    def __setitem__(self, index: Integer | int, vector: Vector) -> None:
        (self + index).store(vector)

    def load(self, mask: Condition | None = None, lanes: int | None = None) -> Vector:
        """Lanes outside the mask are 0, and their memory is not touched."""
        zero = constant(0, lanes)
        if mask is None:
            return Vector(_emit(f"load {zero.type}, {self}, align 4"), zero.lanes)
        return Vector(_emit(f"call {zero.type} @llvm.masked.load({self}, {mask}, {zero})"), zero.lanes)

    def store(self, vector: Vector, mask: Condition | None = None) -> None:
        if mask is None:
            _do(f"store {vector}, {self}, align 4")
        else:
            _do(f"call void @llvm.masked.store({vector}, {self}, {mask})")

    def broadcast(self, index: Integer | int = 0) -> Vector:
        """One float in every lane."""
        number, lanes = _emit(f"load float, {self + index}"), processor().lanes
        return Vector(_splat("float", number, lanes), lanes)

    def integer(self, index: Integer | int) -> Integer:
        """An entry of an array of 64-bit integers."""
        return Integer(_emit(f"load i64, {self.offset(index, 'i64')}"))

    def set_integer(self, index: Integer | int, value: Integer | int) -> None:
        _do(f"store {integer(value)}, {self.offset(index, 'i64')}")

    def counter(self) -> Integer:
        """An integer that other threads increment. What they wrote before that is visible afterwards."""
        return Integer(_emit(f"load atomic i64, {self} acquire, align 8"))

    def increment(self) -> Integer:
        """Add 1 to a counter, and give its value before."""
        return Integer(_emit(f"atomicrmw add {self}, i64 1 acq_rel"))

    def call(self, argument: Value) -> None:
        _do(f"call void {self.name}({argument})")


def local(kind: str) -> Pointer:
    """Room on the stack for a value of this LLVM type."""
    name = f"%{_name()}"
    _function.get().stack.append(f"{name} = alloca {kind}")
    return Pointer(name)


T = TypeVar("T", Integer, Vector)


class Variable(Generic[T]):
    """A value that changes from one round of a loop to the next. It ends up in a register."""

    def __init__(self, first: T) -> None:
        self._first: T = first
        self._place = local(first.type)
        self.value = first

    @property
    def value(self) -> T:
        name = _emit(f"load {self._first.type}, {self._place}")
        return Vector(name, self._first.lanes) if isinstance(self._first, Vector) else Integer(name)

    @value.setter
    def value(self, value: T) -> None:
        _do(f"store {value}, {self._place}")


@contextmanager
def when(condition: Condition) -> Iterator[None]:
    body, end = _name(), _name()
    _do(f"br {condition}, label %{body}, label %{end}", f"{body}:")
    yield
    _do(f"br label %{end}", f"{end}:")


@contextmanager
def repeat_while(condition: Callable[[], Condition]) -> Iterator[None]:
    head, body, end = _name(), _name(), _name()
    _do(f"br label %{head}", f"{head}:")
    _do(f"br {condition()}, label %{body}, label %{end}", f"{body}:")
    yield
    _do(f"br label %{head}", f"{end}:")


def loop(stop: Integer | int, step: int = 1) -> Iterator[Integer]:
    """`range(0, stop, step)` in the machine code."""
    index = Variable(integer(0))
    with repeat_while(lambda: index.value < stop):
        yield index.value
        index.value += step


def spans(count: Integer) -> Iterator[tuple[Integer, Condition | None]]:
    """Cover `count` floats with vectors: each one's offset, and a mask for the last if it is not full."""
    lanes = processor().lanes
    whole = count & -lanes
    for index in loop(whole, lanes):
        yield index, None
    with when(whole < count):
        yield whole, (count - whole).first_lanes(lanes)
