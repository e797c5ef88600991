# SAC with truncated quantile critics.
_target_: herl.agents.TQC
