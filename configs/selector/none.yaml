# Every drawn transition is used.
_target_: null
