"""`herl.train` and `herl.evaluate`, and the wiring from a config to the parts of a run."""
