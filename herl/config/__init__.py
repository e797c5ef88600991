"""From overrides, YAML files and Python values to one checked `Config`."""

from herl.config.schema import TARGET, Values, as_text, is_under, leaves
from herl.config.settings import Config
from herl.config.stored import read_config, trusted_config
