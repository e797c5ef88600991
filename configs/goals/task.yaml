# Goals achieved in any episode of the same task, which goals.task_key names.
_target_: herl.replay.GoalMixture
original: 0.2
task: 0.8
