"""Machine code for kernels, made in memory by the LLVM that llvmlite ships."""

import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from herl.jit.builder import Processor, write


class Kernel(NamedTuple):
    """A kernel's function, and the values of its keyword-only parameters."""

    function: Callable[..., None]
    constants: tuple[tuple[str, Any], ...] = ()


_lock = threading.Lock()
_addresses: dict[tuple[Processor, Kernel], int] = {}
_engines: list[llvm.ExecutionEngine] = []
"""They own the memory that the code lies in."""


@cache
def host() -> Processor:
    # Where the system denies executable memory, LLVM would not notice, and the first call would crash.
    llvm.check_jit_execution()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple = llvm.get_process_triple()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return describe(triple, llvm.get_host_cpu_name(), features)


def describe(triple: str, name: str, features: str) -> Processor:
    present = features.split(",")
    lanes = 16 if "+avx512f" in present else 8 if "+avx" in present else 4
    return Processor(triple, name, features, lanes, 16 if triple.startswith("x86") and lanes < 16 else 32)


def addresses(kernels: Iterable[Kernel], processor: Processor) -> dict[Kernel, int]:
    """Where each kernel's code begins. A process compiles a kernel once, whatever shapes it is used for."""
    wanted = dict.fromkeys(kernels)
    with _lock:
        if missing := [kernel for kernel in wanted if (processor, kernel) not in _addresses]:
            engine = llvm.create_mcjit_compiler(*translate(missing, processor))
            engine.finalize_object()
            _engines.append(engine)
            for index, kernel in enumerate(missing):
                _addresses[processor, kernel] = engine.get_function_address(f"kernel_{index}")
    return {kernel: _addresses[processor, kernel] for kernel in wanted}


def translate(kernels: list[Kernel], processor: Processor) -> tuple[llvm.ModuleRef, llvm.TargetMachine]:
    """The kernels' module and its machine. `machine.emit_assembly(module)` shows the code."""
    target = llvm.Target.from_triple(processor.triple)
    machine = target.create_target_machine(processor.name, processor.features, opt=1, jit=True)
    named = ((f"kernel_{index}", kernel) for index, kernel in enumerate(kernels))
    functions = (write(name, kernel.function, dict(kernel.constants), processor) for name, kernel in named)
    module = llvm.parse_assembly("\n".join(functions))
    module.triple, module.data_layout = processor.triple, str(machine.target_data)
    module.verify()
    # The kernels are already unrolled and vectorized, so LLVM's full pipeline would only cost time.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module, machine
