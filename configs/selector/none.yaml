# Every drawn row is used.
_target_: null
