from herl.runs.folder import require_resumable  # noqa: F401, F403, RUF100  # until merged
