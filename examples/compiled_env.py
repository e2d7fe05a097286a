"""Your own compiled environment. Acting, replay and updates then run in one XLA call.

python run.py --agent ppo-lstm --env examples/compiled_env.py:HiddenTarget --steps 100000
"""

import gymnasium as gym
import tensorflow as tf

from beliefrl.envs.compiled import CompiledEnv

State = dict[str, tf.Tensor]


class HiddenTarget(CompiledEnv):
    """Walk along a line to a target that is shown on the first step only. Nearness is rewarded."""

    noise_size = 1  # Uniform numbers that `start` and `advance` get for each environment.
    time_limit = 15

    def __init__(self) -> None:
        super().__init__()
        self.observation_space = gym.spaces.Box(-3.0, 3.0, (2,))
        self.action_space = gym.spaces.Box(-0.2, 0.2, (1,))

    def start(self, noise: tf.Tensor) -> State:
        target = 2 * noise[:, 0] - 1
        return {"position": tf.zeros_like(target), "target": target, "shown": target}

    def advance(
        self, state: State, action: tf.Tensor, noise: tf.Tensor
    ) -> tuple[State, tf.Tensor, tf.Tensor]:
        position = state["position"] + action[:, 0]
        reward = 1 - tf.abs(position - state["target"])
        terminated = tf.zeros_like(reward, tf.bool)
        return {**state, "position": position, "shown": tf.zeros_like(position)}, reward, terminated

    def observe(self, state: State) -> tf.Tensor:
        return tf.stack([state["position"], state["shown"]], axis=1)
