"""A student that imitates a teacher, without the entries of the observation that only training may read.

The teacher is any agent. It labels the student's own states as well as its own (DAgger, Ross et al. 2011).
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from herl.agents import Adam, Agent, Traits
from herl.agents.base import deployed_copy, parameter_pairs
from herl.agents.images import EstimatedInputs
from herl.agents.policy.network import PolicyNetwork
from herl.building.agent import make_inputs
from herl.building.plan import Plan
from herl.core import Array, Batch, State, StateDict, derive, require
from herl.jit.graphs import GraphedStep
from herl.jit.operations import polyak_update

GOALS_PER_STATE = 4
"""A frame costs far more to encode than a goal to label, so it is also shown with the goals of others."""
AVERAGING = 0.01
OBSERVE_EVERY, OBSERVE_UNTIL = 20, 2000
"""In updates. The normalizers then stay fixed, since any change to them moves the estimates."""


class TeacherAndStudent:
    """An `Agent` whose deployed policy is the student. The teacher's states and batches have no images."""

    def __init__(self, teacher: Agent, plan: Plan) -> None:
        spec, settings, actions = plan.description.spec, plan.config.student, plan.actions
        inputs = cast(EstimatedInputs, make_inputs(plan, spec, is_plain=False))
        seed, device = derive(plan.config.seed, "student"), plan.device
        advice = "actions.relative or .heading reads training-only entries. Unmark them, or set it to null."
        require(not set(actions.reads) & set(inputs.hidden.tolist()), advice)
        self.teacher, self.inputs, self.settings, self.device = teacher, inputs, settings, device
        size, initial = spec.action_size, torch.Generator().manual_seed(seed)
        self.policy = PolicyNetwork(
            inputs, actions, size, size, settings.hidden, True, 0, initial, spec.action_choices
        ).to(device)
        self.deployed = deployed_copy(self.policy)
        trained = [*self.policy.actor.parameters(), *self.policy.encoder_parameters()]
        self.optimizer = Adam(trained, settings.learning_rate)
        self.generator = torch.Generator(device).manual_seed(seed + 1)
        self.updates, self._graphed = 0, GraphedStep({"updates", "act"})
        self._deployed_pairs = parameter_pairs(self.deployed, self.policy)

    @property
    def traits(self) -> Traits:
        return replace(self.teacher.traits, images=True)

    @property
    def value_range(self) -> tuple[float, float] | None:
        return getattr(self.teacher, "value_range", None)

    @value_range.setter
    def value_range(self, bounds: tuple[float, float]) -> None:
        self.teacher.value_range = bounds  # type: ignore[attr-defined]

    @torch.no_grad()
    def act(self, state: State, hidden: Array, *subgoal: Array) -> tuple[Array, Array]:
        """The student acts in the last environments, except on a subgoal, which only the teacher knows."""
        tensors = self._tensors(state)
        vectors = State(*(part.cpu().numpy() for part in self.inputs.strip(*tensors)))
        action, hidden = self.teacher.act(vectors, hidden, *subgoal)
        first = len(action) - int(len(action) * self.settings.acting_share)
        if first == len(action):
            return action, hidden
        observation, achieved, goal = (part[first:] for part in tensors)
        chosen = self.deployed(observation, achieved, goal, goal[:, :0])[0]
        own = np.concatenate([action[:first], self.policy.actions.choice(observation, chosen).cpu().numpy()])
        return np.where(subgoal[0][:, None], action, own) if subgoal else own, hidden

    def observe(self, batch: Batch) -> None:
        self.teacher.observe(batch)

    def update(self, block: Batch, /, **blocks: Batch) -> tuple[Mapping[str, Tensor], Tensor]:
        """The teacher learns from `block`, and then the student from the whole states of `student_block`."""
        states = blocks.pop("student_block").state
        metrics, errors = self.teacher.update(block, **blocks)
        for state in zip(*states, strict=True):
            if self.updates < OBSERVE_UNTIL and self.updates % OBSERVE_EVERY == 0:
                self.inputs.observe_states(*self._tensors(state))
            self.updates += 1
            given = *state, np.array(max(AVERAGING, min(1, 10 / self.updates)))
            is_graphed = self.device == "cuda" and getattr(self.teacher, "compiled", False)
            losses = self._graphed.run(self, self._step, None, *given) if is_graphed else self._step(*given)
        return {**metrics, **losses}, errors

    def _step(self, *state_and_rate: Array) -> dict[str, Tensor]:
        *state, averaging_rate = self._tensors(state_and_rate)
        losses = self.losses(*state)
        self.optimizer.minimize(losses["loss/imitation"] + losses["loss/estimation"])
        polyak_update(*self._deployed_pairs, averaging_rate)
        return losses

    def losses(self, observation: Tensor, achieved: Tensor, goal: Tensor) -> dict[str, Tensor]:
        """How far the student's actions are from the teacher's, and its estimates from the true entries."""
        features, estimated = self.inputs.perceive(observation, self.generator)
        errors = self.inputs.errors(estimated, observation, achieved).abs()
        # The achieved goal counts as much as all the rest, of which much may not show in a frame.
        size = self.inputs.vectors.observation_size
        estimation = errors[:, :size].mean() + errors[:, size:].sum(1).mean() / max(1, goal.shape[1])

        goals = torch.cat([goal.roll(places, 0) for places in range(GOALS_PER_STATE)])
        true = (*self.inputs.strip(observation), achieved)
        repeated = (each.repeat(GOALS_PER_STATE, 1) for each in (*true, estimated, *features))
        vectors, achieved, estimated, *features = repeated
        with torch.no_grad():
            label = self.teacher.deployed(vectors, achieved, goals, goals[:, :0])[0]
        outputs = self.policy.actor(self.inputs.for_goals(features, estimated, goals))
        if choices := self.policy.choices:
            logs = torch.cat([each.log_softmax(1) for each in outputs.split(choices, dim=1)], dim=1)
            imitation = -(logs * self.policy.greedy(label)).sum(1).mean() / len(choices)
        else:
            imitation = (outputs.tanh() - self.policy.actions.choice(vectors, label)).abs().mean()
        return {"loss/imitation": imitation, "loss/estimation": estimation}

    def reseed(self, seed: int) -> None:
        self.teacher.reseed(seed)
        self.generator.manual_seed(seed + 1)

    def state_dict(self) -> StateDict:
        own = {"tensors": dict(self._modules().state_dict()), "updates": self.updates}
        generator = {self.device: self.generator.get_state()}
        return own | {"teacher": self.teacher.state_dict(), "generator": generator}

    def load_state_dict(self, state: StateDict) -> None:
        self.teacher.load_state_dict(state["teacher"])
        self._modules().load_state_dict(state["tensors"])
        if self.device in state["generator"]:
            self.generator.set_state(state["generator"][self.device])
        self.updates = state["updates"]

    def _modules(self) -> nn.ModuleDict:
        return nn.ModuleDict({"policy": self.policy, "deployed": self.deployed, "optimizer": self.optimizer})

    def _tensors(self, arrays: Iterable[Array]) -> list[Tensor]:
        return [torch.as_tensor(each, dtype=torch.float32, device=self.device) for each in arrays]
