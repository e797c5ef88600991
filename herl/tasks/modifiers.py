# until merged: this whole file
# mypy: ignore-errors
from herl.tasks.task import TrainingTask


class Tightened(TrainingTask):
    def __init__(self, task, strictness):
        super().__init__(task, 0.0, strictness)


def _with(task, **fields):
    vars(task).update(fields)
    return task


def StayStranded(task, gamma):
    return _with(task, gamma=gamma, charges_stranding=True)


def CrashPenalty(task, gamma, may_be_success, shaping=0.0, farthest=0.0):
    return _with(task, gamma=gamma, charges_crashes=True, spares_success=may_be_success, farthest=farthest)


def Shaped(task, shaping):
    return _with(task, shaping=shaping)


Modifier = Tightened
