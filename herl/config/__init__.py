"""From overrides, YAML files and Python values to one checked `Config`."""
