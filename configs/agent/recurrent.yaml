# DDPG with a hidden state (a GRU), for tasks that one observation does not reveal.
_target_: herl.agents.Recurrent
