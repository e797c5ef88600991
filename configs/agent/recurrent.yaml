# DDPG with a memory of the episode, for tasks that one observation does not reveal.
_target_: herl.agents.Recurrent
