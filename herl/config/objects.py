from herl.config.old_access import given_objects, giving  # noqa: F401  # until merged
