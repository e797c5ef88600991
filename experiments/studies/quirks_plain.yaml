# The quirky environments with recipe=plain.
extends: quirks
common: env=custom recipe=plain cores=1
