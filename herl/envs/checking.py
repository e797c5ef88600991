from typing import Any  # until merged

from herl.envs.inspection.checking import check  # until merged


def examine(*arguments: Any) -> Any:  # until merged
    return (report := check(*arguments)), report.description  # until merged
