# The suite's maze with recipe=plain, for as long as the automatic recipe took.
extends: own_maze
common: env=custom recipe=plain cores=1 env.workers=0
time_limit: {times: 1, of: own_maze}
