"""All wiring: from a complete config to the parts of a run."""

from herl.assembly.parts import assemble

__all__ = ["assemble"]
