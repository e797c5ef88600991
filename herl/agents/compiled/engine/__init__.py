"""Records tensor operations once, and replays them as machine code. It knows no algorithm.

tile -> program -> runner        what is computed, where it lies, which thread does it
kernels -> builder -> jit        the inner loops, their LLVM code, their machine code
"""
