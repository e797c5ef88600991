"""The twin of `ActorCritic`: the order of an update."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeVar

from herl.agents.actor_critic import ActorCritic
from herl.agents.compiled import nn
from herl.agents.compiled.engine.tile import Tile, cat, constant
from herl.agents.compiled.value_agent import ACTOR, CRITIC, CompiledValueAgent, Rows

Agent = TypeVar("Agent", bound=ActorCritic)


class CompiledActorCritic(CompiledValueAgent[Agent]):
    """Each critic is a network of its own."""

    def record(self) -> None:
        agent, program, sizes = self.agent, self.program, self.sizes
        self.actor = nn.Network(program, agent.actor)
        self.critics, self.target_critics = (
            [nn.Network(program, network, copy) for copy in range(network.copies or 1)]
            for network in (agent.critic, agent.target_critic)
        )
        self.share_out(agent.critic)
        program.for_each_tile(CRITIC)
        rows = self.rows("main")
        self.update_critic(rows, self.rows("second") if "second" in sizes else None)
        program.for_each_tile(ACTOR)
        demonstrated = self.rows("demonstrations") if "demonstrations" in sizes else None
        self.update_actor(self.rows("actor") if "actor" in sizes else rows, demonstrated)

    def sections(self, number: int) -> tuple[str, ...]:
        return (CRITIC,) if number % self.agent.policy_delay else (CRITIC, ACTOR)

    @abstractmethod
    def target(self, rows: Rows) -> Tile: ...

    @abstractmethod
    def actor_loss(self, rows: Rows) -> Tile: ...

    def critic_loss(self, rows: Rows) -> tuple[Tile, Tile]:
        """The loss, and each critic's errors [B, critics]."""
        target = self.target(rows).detach()
        outputs = [critic(rows.inputs, rows.action) for critic in self.critics]
        value = cat([each[:1] for each in outputs])
        error = value - target
        self.metrics["value/q"], self.metrics["value/target"] = value, target
        return self.with_dynamics_loss(rows.weight * (error * error).mean(), rows, outputs), error

    def with_dynamics_loss(self, loss: Tile, rows: Rows, outputs: Sequence[Tile]) -> Tile:
        if not (count := self.agent.predicted):
            return loss
        change = rows.next_inputs[-count:] - rows.inputs[-count:]
        errors = cat([each[-count:] - change for each in outputs])
        own = self.metrics["loss/dynamics"] = rows.weight * (errors * errors).mean()
        return loss + self.agent.dynamics_weight * own

    def cloning_loss(self, rows: Rows) -> Tile:
        action = self.actor(rows.inputs)[: self.agent.action_size].tanh()
        theirs, own = (self.value(self.critics, rows.inputs, a).mean() for a in (rows.action, action))
        error = action - rows.action
        return rows.weight * (theirs > own) * (error * error).sum()

    def value(self, critics: Sequence[nn.Network], inputs: Tile, action: Tile) -> Tile:
        """[B, critics]"""
        return cat([critic(inputs, action)[:1] for critic in critics])

    def penalty(self, action: Tile) -> Tile:
        return self.agent.action_penalty * (action * action).mean()

    def update_critic(self, rows: Rows, second: Rows | None) -> None:
        loss, error = self.critic_loss(rows)
        if second:
            loss = (loss + self.critic_loss(second)[0]) / 2
        self.metrics["loss/critic"], self.metrics["errors"] = loss, error.abs().mean()
        self.report(rows.size)
        for numbers, gradient in nn.parameter_gradients(loss, rows.size, self.critics):
            self.step(self.agent.critic_optimizer, numbers, gradient)

    def update_actor(self, rows: Rows, shown: Rows | None) -> None:
        """The actor's step, and the Polyak updates that follow it."""
        agent = self.agent
        loss = self.metrics["loss/actor"] = self.actor_loss(rows)
        self.report(rows.size)
        if shown:
            cloning = self.metrics["loss/cloning"] = self.cloning_loss(shown)
            self.report(shown.size)
            loss = loss + agent.cloning * rows.size / shown.size * cloning
        for numbers, gradient in nn.parameter_gradients(loss, rows.size, [self.actor]):
            self.step(agent.actor_optimizer, numbers, gradient)
            nn.polyak_update(agent.deployed.actor, agent.actor, numbers, self.averaging_rate())
        for parameter in agent.critic.parameters():
            self.program.for_whole_batch()
            numbers = nn.Slice(parameter, 0, parameter.numel())
            nn.polyak_update(agent.target_critic, agent.critic, numbers, constant(self.program, agent.tau))
