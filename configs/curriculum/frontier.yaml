# Pursue rare achieved goals, until the task's own come within reach.
_target_: herl.extensions.curriculum.Frontier
