"""Compiles herl's own training steps, which are ordinary torch code. It knows no learning algorithm.

With small networks, torch spends most of its time on the overhead of each call. This package records the
calls of a step once, and then repeats the step for a whole block of batches in one call of machine code.

    step            `CompiledStep`, the entry point, which records a step, tries its machine code and runs it
    graphs          `GraphedStep`, which does the like on a GPU
    tracing         records the torch calls of a step
    python_state    notices when an attribute, a method or a hook has changed, or is not herl's
    operations      two operations that torch lacks: Adam's step and a Polyak update
    lowering        translates each torch call to operations on tiles, and lists the calls that can compile
    codes           maps tensors of any shape onto tiles
    tile            the operations on tiles, and their gradients
    program         puts the kernel calls in order, and lays out their memory
    runner          makes the kernel calls, on several threads and without the GIL
    kernels         the inner loops, with the elementwise `functions`
    builder         turns a kernel into LLVM's representation, which `machine_code` compiles
"""
