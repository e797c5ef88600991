# A deterministic actor and one critic.
_target_: herl.agents.DDPG
