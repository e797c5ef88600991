from herl.tasks.task import FunctionTask as FunctionTask  # until merged
