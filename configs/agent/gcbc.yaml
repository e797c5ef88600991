# Goal-conditioned behaviour cloning: imitates each action, given a goal that was reached after it.
_target_: herl.agents.GCBC
