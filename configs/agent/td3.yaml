# DDPG with two critics and a smoothed target.
_target_: herl.agents.TD3
