"""Training through a `Tool`."""

from herl.agents import Policy
from herl.building import Extension
from herl.building.plan import Plan
from herl.core import InputError, VectorEnv
from herl.envs.tool_view import WithTool
from herl.extensions.tool import ToolControl


class ToolTraining(Extension):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        config = plan.config
        if config.env.action_repeat != 1 or config.dataset or config.demonstrations.are_given:
            advice = "Set tool.speed=null."
            raise InputError(f"env.action_repeat, demonstrations and a dataset need joint targets. {advice}")
        assert plan.tool
        self.tool = plan.tool

    def extend_policy(self, policy: Policy) -> None:
        ToolControl(self.tool.arguments, self.plan.description.spec.to_dict()).attach(policy)

    def adapt_envs(self, envs: VectorEnv) -> VectorEnv:
        return WithTool(envs, self.tool)
