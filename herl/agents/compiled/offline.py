"""The twins of `GCBC` and `IQL`, which are the definitions and have the formulas."""

from herl.agents.compiled import nn
from herl.agents.compiled.actor_critic import CompiledActorCritic
from herl.agents.compiled.algorithms import least
from herl.agents.compiled.engine.tile import Tile
from herl.agents.compiled.value_agent import CRITIC, CompiledValueAgent, Rows
from herl.agents.gcbc import GCBC
from herl.agents.iql import IQL


class CompiledGCBC(CompiledValueAgent[GCBC]):
    def record(self) -> None:
        agent, actor = self.agent, nn.Network(self.program, self.agent.actor)
        self.share_out(agent.actor)
        self.program.for_each_tile(CRITIC)
        rows = self.rows("main")
        gap = actor(rows.inputs).tanh() - rows.action
        errors = self.metrics["errors"] = (gap * gap).mean()
        loss = self.metrics["loss/actor"] = rows.weight * errors
        self.report(rows.size)
        for numbers, gradient in nn.parameter_gradients(loss, rows.size, [actor]):
            self.step(agent.optimizer, numbers, gradient)
            nn.polyak_update(agent.deployed.actor, agent.actor, numbers, self.averaging_rate())


class CompiledIQL(CompiledActorCritic[IQL]):
    def record(self) -> None:
        self.state_value = nn.Network(self.program, self.agent.state_value)
        super().record()

    def target(self, rows: Rows) -> Tile:
        return rows.reward + rows.discount * self.bounded(self.state_value(rows.next_inputs))

    def value_loss(self, rows: Rows) -> Tile:
        value = least(self.value(self.target_critics, rows.inputs, rows.action))
        advantage = value - self.state_value(rows.inputs)
        return rows.weight * (self.agent.expectile - (advantage < 0)).abs() * advantage * advantage

    def actor_loss(self, rows: Rows) -> Tile:
        action = self.actor(rows.inputs).tanh()
        gap = action - rows.action
        cost = self.agent.bc_weight * (gap * gap).mean() + self.penalty(action)
        return rows.weight * (cost - self.value(self.critics, rows.inputs, action).mean())

    def update_critic(self, rows: Rows, second: Rows | None) -> None:
        """Neither loss depends on what the other trains, so one backward pass through their sum serves."""
        agent, (loss, error), value_loss = self.agent, self.critic_loss(rows), self.value_loss(rows)
        if second:
            loss = (loss + self.critic_loss(second)[0]) / 2
            value_loss = (value_loss + self.value_loss(second)) / 2
        self.metrics |= {"loss/critic": loss, "loss/value": value_loss, "errors": error.abs().mean()}
        self.report(rows.size)
        networks = [*self.critics, self.state_value]
        for numbers, gradient in nn.parameter_gradients(loss + value_loss, rows.size, networks):
            is_value = any(numbers.parameter is each for each in agent.value_optimizer.trained)
            self.step(agent.value_optimizer if is_value else agent.critic_optimizer, numbers, gradient)
