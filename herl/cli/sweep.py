"""`herl train -m`: one run for each combination of values, through Hydra's sweeper and launcher."""

from collections.abc import Sequence
from pathlib import Path
from time import perf_counter

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from herl.cli.session import train
from herl.config.compose import Composer, key_of, short_errors, to_plain
from herl.config.resolve import resolve
from herl.errors import require
from herl.run_folder import claim_fresh_path


def sweep(composer: Composer, overrides: Sequence[str]) -> None:
    """Run job i in `run_dir/i`. Every job's config is checked before the first job starts."""
    require("resume" not in map(key_of, overrides), "A sweep cannot resume. Resume its runs one by one.")
    spelt = [composer.spell_out(override) for override in overrides]
    with short_errors():
        jobs = BasicSweeper.split_arguments(OverridesParser.create().parse_overrides(spelt), None)[0]
    given = [composer.compose(job)["run_dir"] for job in jobs][0]
    folder = Path(given).expanduser() if given else claim_fresh_path("sweep")
    require(
        not (folder / "multirun.yaml").exists(), f"{folder} already holds a sweep. Choose another run_dir."
    )
    spelt.append(composer.spell_out(f"hydra.sweep.dir={folder}"))
    with short_errors():
        composer.hydra.multirun("config", _job, spelt, with_log_configuration=False)
    print(f"The sweep's {len(jobs)} runs are in {folder}.")


def _job(given: DictConfig) -> float:
    hydra = HydraConfig.get()
    config = resolve(to_plain(given), [key_of(override) for override in hydra.overrides.task])
    return train(config | {"run_dir": hydra.runtime.output_dir}, perf_counter())
