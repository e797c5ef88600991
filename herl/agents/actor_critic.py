"""What the actor-critic algorithms share: the networks, acting, and the order of an update."""

from abc import abstractmethod
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import repeat
from typing import ClassVar

import torch
from torch import Tensor, nn

from herl.agents.interface import Traits
from herl.agents.nn.actions import Actions
from herl.agents.nn.adam import Adam
from herl.agents.nn.mlp import MLP
from herl.agents.policy import PolicyNetwork
from herl.agents.value_agent import Rows, ValueAgent, deployed_copy, parameter_pairs, polyak_update
from herl.core.types import Array, Batch, State
from herl.errors import require


@dataclass(kw_only=True, eq=False)
class ActorCritic(ValueAgent):
    """An `Agent` with an actor and critics. An algorithm defines at least `target` and `actor_loss`.

    Attributes:
        critics: How many critics are trained side by side.
        policy_delay: Critic updates for each actor update. The Polyak updates follow the actor's.
        action_penalty: Weight of the mean squared action, which keeps tanh out of saturation.
        cloning: Weight of the behaviour cloning loss on demonstrations, which has a Q-filter.
        halving_updates: The learning rate is divided by 2 after this many updates, by 3 after twice as many,
            and so on. None keeps it constant.
        dynamics_weight: Weight of an auxiliary loss, by which the critic also predicts how the inputs that
            describe the goal change over a transition. A return is one noisy number, while that change shows
            exactly what the action did.
    """

    actions: Actions = field(default_factory=lambda: Actions(None))

    critics: int = 1
    policy_delay: int = 2
    action_penalty: float = 0.0
    cloning: float = 0.0
    halving_updates: int | None = None
    dynamics_weight: float = 0.0

    stochastic: ClassVar[bool] = False
    """Whether the policy explores by itself. Its actor then gives a mean and a log standard deviation."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.critics > 0, "agent.critics must be at least 1.")
        require(self.policy_delay > 0, "agent.policy_delay must be at least 1.")
        require(self.action_penalty >= 0, "agent.action_penalty must be 0 or more.")
        require(self.cloning >= 0, "agent.cloning must be 0 or more.")
        halving = self.halving_updates
        require(halving is None or halving > 0, "agent.halving_updates must be above 0, or null.")
        require(self.dynamics_weight >= 0, "agent.dynamics_weight must be 0 or more.")
        self.predicted = self.inputs.size - self.inputs.state_size if self.dynamics_weight else 0
        """How many of the critic's outputs, which come last, are changes of inputs."""
        require(
            self.predicted or not self.dynamics_weight,
            "agent.dynamics_weight needs goals, and this task has none. Set it to 0.",
        )
        initial = torch.Generator().manual_seed(self.seed)
        outputs = self.action_size * (2 if self.stochastic else 1)
        self.policy = PolicyNetwork(
            self.inputs,
            self.actions,
            self.action_size,
            outputs,
            self.hidden,
            self.layer_norm,
            self.memory_size(),
            initial,
        ).to(self.device)
        self.actor = self.policy.actor
        self.deployed = deployed_copy(self.policy)
        critic_inputs = self.inputs.size + self.memory_size() + self.action_size
        outputs = self.critic_outputs() + self.predicted
        self.critic = MLP(critic_inputs, self.hidden, outputs, self.layer_norm, self.critics, initial)
        self.critic.to(self.device)
        self.target_critic = deepcopy(self.critic).requires_grad_(False)
        self.actor_optimizer = Adam(
            self.actor.parameters(), self.learning_rate, halving and halving / self.policy_delay
        )
        self.critic_optimizer = Adam(
            [*self.critic.parameters(), *self.policy.memory_parameters(), *self.policy.encoder_parameters()],
            self.learning_rate,
            halving,
        )
        self._target_pairs = parameter_pairs(self.target_critic, self.critic)
        self._deployed_pairs = parameter_pairs(self.deployed, self.policy)

    @property
    def traits(self) -> Traits:
        return Traits(
            hidden_size=self.memory_size(),
            transitions_per_draw=self.rows_per_draw(),
            images=True,
            stochastic=self.stochastic,
            imitates=self.cloning > 0,
            actor_batches=True,
            second_goals=True,
            subgoals=True,
        )

    def memory_size(self) -> int:
        """The size of the hidden state."""
        return 0

    def rows_per_draw(self) -> int:
        return 1

    def critic_outputs(self) -> int:
        return 1

    @abstractmethod
    def target(self, rows: Rows) -> Tensor:
        """[B] what the critic should predict."""

    @abstractmethod
    def actor_loss(self, rows: Rows) -> Tensor:
        """The scalar that the actor descends."""

    def critic_loss(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """The weighted mean squared TD error, and each critic's errors [critics, B]."""
        with torch.no_grad():
            target = self.target(rows)
        if self.predicted:
            outputs = self.critic(torch.cat([rows.inputs, rows.action], dim=-1))
            value, auxiliary = outputs[..., 0], self.dynamics_loss(rows, outputs)
        else:
            value, auxiliary = self.value(self.critic, rows.inputs, rows.action), 0.0
        error = value - target
        self.metrics["value/q"], self.metrics["value/target"] = value, target
        return (rows.weight * error * error).mean() + auxiliary, error

    def dynamics_loss(self, rows: Rows, outputs: Tensor) -> Tensor | float:
        """The weighted mean squared error of the changes among the critics' outputs [critics, B, outputs]."""
        if not self.predicted:
            return 0.0
        change = (rows.next_inputs - rows.inputs).detach()[:, self.inputs.state_size : self.inputs.size]
        errors = (outputs[..., -self.predicted :] - change).square().mean(-1)
        loss = self.metrics["loss/dynamics"] = (rows.weight * errors).mean()
        return self.dynamics_weight * loss

    def cloning_loss(self, rows: Rows) -> Tensor:
        """Squared distance to demonstrated actions that the critic rates higher (Nair et al. 2018)."""
        action = self.actor(rows.inputs)[:, : self.action_size].tanh()
        with torch.no_grad():
            theirs, own = (self.value(self.critic, rows.inputs, a).mean(0) for a in (rows.action, action))
        return (rows.weight * (theirs > own) * (action - rows.action).square().sum(-1)).mean()

    def value(self, critic: MLP, inputs: Tensor, action: Tensor) -> Tensor:
        """[critics, B]"""
        return critic(torch.cat([inputs, action], dim=-1))[..., 0]

    def penalty(self, action: Tensor) -> Tensor:
        """[B]"""
        return self.action_penalty * (action * action).mean(-1)

    def noise(self, like: Tensor) -> Tensor:
        return torch.randn(like.shape, generator=self.generator, device=self.device)

    def update(
        self, block: Batch, actor_block: Batch | None = None, demonstrations: Batch | None = None
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Learn from each of the K batches of a block in turn. Returns metrics and |TD errors| [K, B].

        The critic also learns from `block.second`. The actor learns from `actor_block` if there is one.
        The loop below is the definition. On a CPU, a compiled twin usually does the same in its place.
        """
        if self.compiled and (
            result := self._compiled_update.update(self, block, actor_block, demonstrations)
        ):
            return result
        errors = []
        others = (block.second, actor_block, demonstrations)
        streams = (self.batches(other) if other else repeat(None) for other in others)
        for rows, second, for_actor, demonstrated in zip(self.batches(block), *streams, strict=False):
            errors.append(self.update_critic(rows, second))
            self.updates += 1
            if self.updates % self.policy_delay == 0:
                self.update_actor(for_actor or rows, demonstrated)
                self._polyak_update()
        return self.metrics, torch.stack(errors).abs().mean(1).reshape(block.reward.shape)

    def _polyak_update(self) -> None:
        polyak_update(*self._target_pairs, self.tau)
        polyak_update(*self._deployed_pairs, self.averaging_rate(self.updates))

    def averaging_rate(self, updates: float) -> float:
        return super().averaging_rate(updates / self.policy_delay)

    def update_critic(self, rows: Rows, second: Rows | None) -> Tensor:
        """One step of the critics. Returns their errors [critics, B]."""
        loss, error = self.critic_loss(rows)
        if second:
            loss = (loss + self.critic_loss(second)[0]) / 2
        self.critic_optimizer.minimize(loss)
        self.metrics["loss/critic"] = loss
        return error.detach()

    def update_actor(self, rows: Rows, shown: Rows | None) -> None:
        """One step of the actor. `shown` holds demonstrated transitions for the cloning loss."""
        loss = self.metrics["loss/actor"] = self.actor_loss(rows._replace(inputs=rows.inputs.detach()))
        if shown:
            self.metrics["loss/cloning"] = self.cloning_loss(shown._replace(inputs=shown.inputs.detach()))
            loss = loss + self.cloning * self.metrics["loss/cloning"]
        self.actor_optimizer.minimize(loss)

    @torch.no_grad()
    def act(self, state: State, memory: Array, relay: Array | None = None) -> tuple[Array, Array]:
        """Actions [N, A] to explore with, and the next hidden state. `relay` [N] marks subgoals."""
        inputs, next_memory = self.policy.remember(
            self.inputs(*self._tensors(state, relay)), self._tensor(memory)
        )
        return self.explore(inputs).cpu().numpy(), next_memory.cpu().numpy()

    def explore(self, inputs: Tensor) -> Tensor:
        return self.actor(inputs).tanh()

    def _modules(self) -> nn.ModuleDict:
        names = ("policy", "deployed", "critic", "target_critic", "actor_optimizer", "critic_optimizer")
        return nn.ModuleDict({name: getattr(self, name) for name in names})
