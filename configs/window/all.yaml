# Every stored row can be drawn.
_target_: herl.replay.Window
