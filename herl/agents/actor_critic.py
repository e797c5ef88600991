"""What the actor-critic algorithms share: the networks, the critic's loss and the order of an update."""

from abc import abstractmethod
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar

import torch
from annotated_types import Interval
from torch import Tensor

from herl.agents.base import BaseAgent, TensorBatch, UpdateBatches, parameter_pairs
from herl.agents.interface import Traits
from herl.agents.networks import MLP, Actions, Adam
from herl.core import Count, InputError, Share, Weight
from herl.jit.operations import polyak_update

Critics = Annotated[int, Interval(ge=1, le=1000)]


@dataclass(kw_only=True, eq=False)
class ActorCritic(BaseAgent):
    """An agent with an actor and critics. An algorithm defines at least `target` and `actor_loss`.

    Attributes:
        critics: How many critics are trained side by side.
        policy_delay: Critic updates for each actor update. The Polyak updates follow the actor's.
        action_penalty: Weight of the mean squared action, which keeps tanh out of saturation.
        cloning: Weight of imitating demonstrations or the script, where the critic prefers their action.
        halving_updates: The learning rate is divided by 2 after this many updates, by 3 after twice as many,
            and so on. None keeps it constant.
        dynamics_weight: Weight of an auxiliary loss, by which the critic also predicts how the inputs that
            describe the goal change over a transition. A return is one noisy number, while that change shows
            exactly what the action did.
        advantage: Charge each action this share of its regret (advantage learning, Bellemare et al. 2016).
            That widens the gaps between actions' values, so that waiting does not look as good as acting.
    """

    actions: Actions = field(default_factory=lambda: Actions(None))

    critics: Critics = 1
    policy_delay: Count = 2
    action_penalty: Weight = 0.0
    cloning: Weight = 0.0
    halving_updates: Count | None = None
    dynamics_weight: Weight = 0.0
    advantage: Share = 0.0

    stochastic: ClassVar[bool] = False
    """Whether the policy explores by itself. Its actor then gives a mean and a log standard deviation."""

    def __post_init__(self) -> None:
        super().__post_init__()
        halving = self.halving_updates
        self.predicted = self.inputs.size - self.inputs.state_size if self.dynamics_weight else 0
        """How many outputs the critic has for the dynamics loss. They come last."""
        if self.dynamics_weight and not self.predicted:
            raise InputError("agent.dynamics_weight needs goals, and this task has none. Set it to 0.")
        self.build_policy(self.actions, self.action_size * (2 if self.stochastic else 1), self.memory_size())
        inputs = self.inputs.size + self.memory_size() + self.action_size
        outputs = self.critic_outputs() + self.predicted
        self.critic = MLP(inputs, self.hidden, outputs, self.layer_norm, self.critics, self.initial_weights)
        self.critic.to(self.device)
        self.target_critic = deepcopy(self.critic).requires_grad_(False)
        actor_halving = halving and halving / self.policy_delay
        self.actor_optimizer = Adam(self.actor.parameters(), self.learning_rate, actor_halving)
        shared = [*self.policy.memory_parameters(), *self.policy.encoder_parameters()]
        self.critic_optimizer = Adam([*self.critic.parameters(), *shared], self.learning_rate, halving)
        self._target_pairs = parameter_pairs(self.target_critic, self.critic)

    @property
    def traits(self) -> Traits:
        always = Traits(images=True, actor_batches=True, second_goals=True, subgoals=True)
        return replace(always, stochastic=self.stochastic, imitates=self.cloning > 0)

    def saved_attributes(self) -> list[str]:
        return [*super().saved_attributes(), "critic", "target_critic", "actor_optimizer", "critic_optimizer"]

    def policy_period(self) -> int:
        return self.policy_delay

    def memory_size(self) -> int:
        """The size of the hidden state."""
        return 0

    def critic_outputs(self) -> int:
        return 1

    def learn(self, batches: UpdateBatches) -> Tensor:
        errors = self.update_critic(batches.main, batches.second)
        if batches.trains_policy:
            self.update_actor(batches.actor or batches.main, batches.demonstrations)
            polyak_update(*self._target_pairs, self.tau)
        return errors

    def update_critic(self, rows: TensorBatch, second: TensorBatch | None) -> Tensor:
        """One step of the critics. Returns their mean |TD errors| [B]."""
        loss, errors = self.critic_loss(self.charged(rows))
        if second:
            loss = (loss + self.critic_loss(self.charged(second))[0]) / 2
        errors = errors.detach().abs().mean(0)
        self.critic_optimizer.minimize(loss)
        self.metrics["loss/critic"] = loss
        return errors

    def charged(self, rows: TensorBatch) -> TensorBatch:
        """The batch with the rewards r - advantage * max(Q'(s, pi(s)) - Q'(s, a), 0)."""
        if not self.advantage:
            return rows
        actions = self.actor(rows.inputs)[:, : self.action_size].tanh(), rows.action
        own, taken = (self.value(self.target_critic, rows.inputs, each).mean(0) for each in actions)
        return rows._replace(reward=rows.reward - self.advantage * (own - taken).detach().clamp(min=0))

    def update_actor(self, rows: TensorBatch, demonstrations: TensorBatch | None) -> None:
        """One step of the actor. Its inputs are detached, since only the critic trains encoders."""
        loss = self.metrics["loss/actor"] = self.actor_loss(rows._replace(inputs=rows.inputs.detach()))
        if demonstrations:
            shown = demonstrations._replace(inputs=demonstrations.inputs.detach())
            self.metrics["loss/cloning"] = self.cloning_loss(shown)
            loss = loss + self.cloning * self.metrics["loss/cloning"]
        self.actor_optimizer.minimize(loss)

    @abstractmethod
    def target(self, rows: TensorBatch) -> Tensor:
        """[B] the value y that the critic should predict. It gets no gradient."""

    @abstractmethod
    def actor_loss(self, rows: TensorBatch) -> Tensor:
        """The scalar that the actor minimizes."""

    def critic_loss(self, rows: TensorBatch) -> tuple[Tensor, Tensor]:
        """The weighted mean of (Q(s, a) - y)^2, and each critic's TD errors Q(s, a) - y [critics, B]."""
        with torch.no_grad():
            target = self.target(rows)
        outputs = self.critic(torch.cat([rows.inputs, rows.action], dim=-1))
        value, auxiliary = outputs[..., 0], self.dynamics_loss(rows, outputs)
        error = value - target
        self.metrics["value/q"], self.metrics["value/target"] = value, target
        return (rows.weight * (error * error)).mean() + auxiliary, error

    def dynamics_loss(self, rows: TensorBatch, outputs: Tensor) -> Tensor | float:
        """The auxiliary loss of `dynamics_weight`, from the critics' outputs [critics, B, outputs]."""
        if not self.predicted:
            return 0.0
        change = (rows.next_inputs - rows.inputs).detach()[:, self.inputs.state_size : self.inputs.size]
        errors = (outputs[..., -self.predicted :] - change).square().mean(-1)
        loss = self.metrics["loss/dynamics"] = (rows.weight * errors).mean()
        return self.dynamics_weight * loss

    def cloning_loss(self, rows: TensorBatch) -> Tensor:
        """|pi(s) - a|^2 for the demonstrated actions a with Q(s, a) > Q(s, pi(s)) (Nair et al. 2018)."""
        action = self.actor(rows.inputs)[:, : self.action_size].tanh()
        with torch.no_grad():
            theirs, own = (self.value(self.critic, rows.inputs, a).mean(0) for a in (rows.action, action))
        return (rows.weight * (theirs > own) * (action - rows.action).square().sum(-1)).mean()

    def value(self, critic: MLP, inputs: Tensor, action: Tensor) -> Tensor:
        """Q(s, a) of each critic [critics, B]."""
        return critic(torch.cat([inputs, action], dim=-1))[..., 0]

    def penalty(self, action: Tensor) -> Tensor:
        """[B] the cost of large actions."""
        return self.action_penalty * (action * action).mean(-1)
