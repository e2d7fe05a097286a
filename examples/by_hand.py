"""An agent assembled from the networks, with its own feature layer and its own loop over `update`.

    python -m examples.by_hand

It learns CartPole from the position and the angle alone.
"""

import gymnasium as gym
import numpy as np
import tensorflow as tf
import tf_keras

from beliefrl.agents import A3C, Optimizer
from beliefrl.envs.spaces import read_spaces
from beliefrl.networks import FeatureNet, LSTMBelief, PolicyNet, ValueNet
from beliefrl.training.update import Transitions, update

N_ENVS, T_MAX, SESSIONS = 16, 32, 200


class GatedFeatures(tf_keras.layers.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.values = tf_keras.layers.Dense(32, "tanh")
        self.gates = tf_keras.layers.Dense(32, "sigmoid")

    def call(self, observations: tf.Tensor) -> tf.Tensor:
        return self.values(observations) * self.gates(observations)


def make_env() -> gym.Env:
    space = gym.spaces.Box(-np.inf, np.inf, (2,))
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda full: full[::2], space)


def main() -> float:
    """Returns the mean return of the last 20 episodes."""
    tf_keras.utils.set_random_seed(0)
    envs = gym.wrappers.vector.RecordEpisodeStatistics(gym.vector.SyncVectorEnv([make_env] * N_ENVS), 20)
    spec = read_spaces(envs.single_observation_space, envs.single_action_space)
    agent = A3C(
        spec,
        feature=FeatureNet(spec, hidden=(), encoder=GatedFeatures),
        memory=LSTMBelief(32),
        policy=PolicyNet(spec.action, hidden=[32]),
        value=ValueNet(hidden=[32]),
        optimizer=Optimizer(lr=3e-3, max_grad_norm=0.5),
        previous_action=True,
    )
    act = tf.function(agent.act, jit_compile=True, autograph=False)

    @tf.function(jit_compile=True, autograph=False)
    def learn(data: Transitions) -> dict[str, tf.Tensor]:
        result = update(agent, data, discount_factor=0.99)
        agent.observe((data.observations[:-1],), data.rewards, data.valid)  # Schedules and input scaling.
        return result.losses

    random = np.random.default_rng(0)
    all_legal = np.ones((N_ENVS, 1), bool)
    observation, _ = envs.reset(seed=0)
    belief, first, ended = agent.initial_belief(N_ENVS), np.ones(N_ENVS, bool), np.zeros(N_ENVS, bool)
    for session in range(1, SESSIONS + 1):
        start_belief, observations, firsts, steps = belief, [observation], [first], []
        for _ in range(T_MAX):
            noise = random.random((N_ENVS, agent.noise_size), np.float32)
            decision, belief = act((observation,), first, all_legal, belief, noise)
            action = decision.action.numpy()
            observation, reward, terminated, truncated, _ = envs.step(action[:, 0])
            belief = belief._replace(reward=tf.constant(reward, tf.float32))
            # An environment that had ended has just reset instead of stepping, so that row is not valid.
            first, ended = ended, terminated | truncated
            observations.append(observation)
            firsts.append(first)
            steps.append((action, reward.astype(np.float32), terminated, truncated, ~first))
        actions, rewards, terminated, truncated, valid = map(np.array, zip(*steps, strict=True))
        seen = np.array(observations), np.array(firsts)
        losses = learn(
            Transitions(*seen, actions, rewards, terminated, truncated, valid, belief=start_belief)
        )
        if session % 50 == 0:
            print(f"return {np.mean(envs.return_queue):.0f}, value loss {losses['value']:.3f}")
    return float(np.mean(envs.return_queue))


if __name__ == "__main__":
    main()
