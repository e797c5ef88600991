# Every stored transition can be drawn.
_target_: herl.replay.Window
