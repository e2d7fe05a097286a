"""The peers' side of the speed benchmark. It runs in their virtual environments, and prints one JSON line.

Each first trains for a moment off the clock, which is reported as its compile time.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

from .envs import cartpole_without_velocity

DQN: dict[str, Any] = {
    "buffer_size": 100_000,
    "learning_starts": 1000,
    "batch_size": 64,
    "train_freq": 1,
    "gradient_steps": 1,
}


def _timed(model: Any, warm_up: int, steps: int) -> dict[str, float]:
    started = time.perf_counter()
    model.learn(warm_up)
    warm, before = time.perf_counter(), model.num_timesteps
    model.learn(steps, reset_num_timesteps=False)
    speed = (model.num_timesteps - before) / (time.perf_counter() - warm)
    return {"steps_per_second": speed, "compile_seconds": warm - started}


def _pool(env: Any = "CartPole-v1", size: int = 8) -> Any:
    from stable_baselines3.common.env_util import make_vec_env

    return make_vec_env(env, size)


def sb3_dqn(steps: int) -> dict[str, float]:
    import stable_baselines3

    return _timed(stable_baselines3.DQN("MlpPolicy", _pool(), **DQN), 1100, steps)


def sbx_dqn(steps: int) -> dict[str, float]:
    import sbx

    return _timed(sbx.DQN("MlpPolicy", _pool(), policy_kwargs={"net_arch": [64, 64]}, **DQN), 1100, steps)


def rejax_dqn(steps: int) -> dict[str, float]:
    import jax
    import rejax

    agent = rejax.DQN.create(
        env="CartPole-v1",
        agent="QNetwork",
        agent_kwargs={"activation": "relu"},  # Its layers are always 64 and 64.
        total_timesteps=steps,
        eval_freq=steps,
        num_envs=8,
        num_epochs=1,
        batch_size=64,
        buffer_size=100_000,
        fill_buffer=1000,
        ddqn=False,
        skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *_: 0)
    started = time.perf_counter()
    compiled = jax.jit(agent.train).lower(jax.random.PRNGKey(0)).compile()
    warm = time.perf_counter()
    jax.block_until_ready(compiled(jax.random.PRNGKey(0)))
    return {"steps_per_second": steps / (time.perf_counter() - warm), "compile_seconds": warm - started}


def _memorax_timed(agent: Any, steps: int) -> dict[str, float]:
    import jax

    key, state = agent.warmup(*agent.init(jax.random.key(0)), 4096)
    started = time.perf_counter()
    compiled = jax.jit(lambda key, state: agent.train(key, state, steps)[1]).lower(key, state).compile()
    warm = time.perf_counter()
    state = jax.block_until_ready(compiled(key, state))
    speed = steps / (time.perf_counter() - warm)
    weights = jax.tree.leaves(state.actor_params if hasattr(state, "actor_params") else state.params)
    finite = all(jax.numpy.isfinite(weight).all() for weight in weights)
    return {"steps_per_second": speed, "compile_seconds": warm - started, "finite": finite}


def _memorax_parts() -> tuple[Any, ...]:
    """The environment and its parameters, a feature network, an LSTM and an optimizer."""
    import flax.linen as nn
    import optax
    from memorax.environments import environment
    from memorax.networks import MLP, RNN, FeatureExtractor

    adam = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(1e-3))
    lstm = RNN(nn.OptimizedLSTMCell(64))
    return *environment.make("gymnax::CartPole-v1"), FeatureExtractor(MLP((64,))), lstm, adam


def memorax_ppo(steps: int, memory: Any = None) -> dict[str, float]:
    """Actor and critic cannot share a memory there, so only the actor has one.

    If either's carry is None, memorax shuffles single steps, and nothing flows back through time. An
    empty stack of blocks does no work either, but has a carry.
    """
    from memorax.algorithms import PPO, PPOConfig
    from memorax.networks import Network, Stack, heads

    env, parameters, features, lstm, adam = _memorax_parts()
    config = PPOConfig("ppo", 16, 1, 64, 0.99, 0.8, 4, 4, True, 0.2, False, 0.01, 0.5)
    actor = Network(features, memory or lstm, heads.Categorical(2))
    critic = Network(features, head=heads.VNetwork(), torso=Stack(()))
    return _memorax_timed(PPO(config, env, parameters, actor, critic, adam, adam), steps)


def memorax_ppo_with_attention(steps: int) -> dict[str, float]:
    """One pre-norm block of beliefrl's size and span."""
    import flax.linen as nn
    from memorax.networks import FFN, PreNorm, Residual, SelfAttention, Stack

    attention = SelfAttention(
        64, 4, 64, "float32", "float32", nn.initializers.lecun_normal(), nn.initializers.zeros
    )
    mlp = FFN(64, expansion_factor=1, activation=nn.relu)
    return memorax_ppo(steps, Stack((Residual(PreNorm(attention)), Residual(PreNorm(mlp)))))


def memorax_r2d2(steps: int, memory: Any = None) -> dict[str, float]:
    import optax
    from memorax.algorithms import R2D2, R2D2Config
    from memorax.buffers import make_prioritised_episode_buffer
    from memorax.networks import Network, heads

    env, parameters, features, lstm, adam = _memorax_parts()
    config = R2D2Config("r2d2", 1e-3, 16, 1, 100_000, 0.99, 0.05, 64, 8, 1.0, 0.02, 0.2, 2048, 64, 0, 64, 3)
    replay = make_prioritised_episode_buffer(100_000, 2048, 8, 64, add_sequences=True, add_batch_size=16)
    network = Network(features, memory or lstm, heads.DiscreteQNetwork(2))
    epsilon, beta = optax.constant_schedule(0.1), optax.constant_schedule(0.6)
    return _memorax_timed(R2D2(config, env, parameters, network, adam, replay, epsilon, beta), steps)


def memorax_r2d2_with_mingru(steps: int) -> dict[str, float]:
    """Two layers, as beliefrl has, but with no highway gates."""
    from memorax.networks import Memoroid, MinGRUCell, Stack

    return memorax_r2d2(steps, Stack(tuple(Memoroid(MinGRUCell(64)) for _ in range(2))))


def sb3_a2c(steps: int) -> dict[str, float]:
    import stable_baselines3

    return _timed(stable_baselines3.A2C("MlpPolicy", _pool(), n_steps=5), 200, steps)


def sb3_sac(steps: int) -> dict[str, float]:
    import stable_baselines3

    options: dict[str, Any] = {
        "batch_size": 128,
        "learning_starts": 200,
        "train_freq": 8,
        "gradient_steps": 16,
    }
    pool, networks = _pool("Pendulum-v1", 4), {"net_arch": [128, 128]}
    return _timed(stable_baselines3.SAC("MlpPolicy", pool, policy_kwargs=networks, **options), 300, steps)


def sb3_pong(steps: int) -> dict[str, float]:
    import ale_py  # noqa: F401
    import stable_baselines3
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    pool = VecFrameStack(make_atari_env("PongNoFrameskip-v4", 4), 4)
    options = DQN | {"batch_size": 32, "buffer_size": 20_000, "learning_starts": 32}
    options |= {"exploration_initial_eps": 0.1, "exploration_final_eps": 0.1}
    return _timed(stable_baselines3.DQN("CnnPolicy", pool, **options), 100, steps)


def _recurrent_ppo(seed: int, one_lstm: bool) -> Any:
    """RL Zoo's settings for this task. With `one_lstm`, actor and critic share it, as in beliefrl."""
    import torch
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.vec_env import VecNormalize

    policy = {"ortho_init": False, "activation_fn": torch.nn.ReLU, "lstm_hidden_size": 64}
    policy |= {
        "net_arch": {"pi": [64], "vf": [64]},
        "shared_lstm": one_lstm,
        "enable_critic_lstm": not one_lstm,
    }
    return RecurrentPPO(
        "MlpLstmPolicy",
        VecNormalize(_pool(cartpole_without_velocity), gamma=0.98),
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        gae_lambda=0.8,
        gamma=0.98,
        learning_rate=lambda left: 1e-3 * left,
        clip_range=lambda left: 0.2 * left,
        policy_kwargs=policy,
        seed=seed,
    )


def sb3_recurrent_ppo(steps: int) -> dict[str, float]:
    return _timed(_recurrent_ppo(0, one_lstm=True), 256, steps)


def sb3_solve(seed: int) -> dict[str, float]:
    """Train until 20 evaluation episodes, played every 2,500 steps, average 475."""
    from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
    from stable_baselines3.common.vec_env import VecNormalize

    model = _recurrent_ppo(seed, one_lstm=False)
    pool = VecNormalize(_pool(cartpole_without_velocity, 20), training=False, norm_reward=False)
    check = EvalCallback(
        pool, StopTrainingOnRewardThreshold(475), n_eval_episodes=20, eval_freq=2500 // 8, verbose=0
    )
    model.learn(100_000, check)
    return {"steps": model.num_timesteps}


if __name__ == "__main__":
    work: Callable[[int], dict[str, float]] = globals()[sys.argv[1]]
    print(json.dumps(work(int(sys.argv[2]))))
