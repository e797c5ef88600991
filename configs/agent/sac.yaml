# A stochastic actor with an entropy bonus.
_target_: herl.agents.SAC
