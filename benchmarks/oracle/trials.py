"""Training one agent on one guise of a problem, and scoring it by the exact regret of what it does."""

import csv
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.wrappers import TimeLimit

import beliefrl
from beliefrl.envs.loading.trials import NEW_EPISODE, Trials
from beliefrl.settings.registry import AGENTS

from . import guises
from .problems import STAGES, STATES, Plain

ALL_GUISES = ("plain", *guises.GUISES, "thresholds", "vector", "csv", "team", "turns", "start", "curious")
_EPISODES, _LOGGED_EPISODES = 500, 5000


class Verdict(NamedTuple):
    score: float  # 0 for random play, and 1 for the best policy.
    value_error: float | None  # A Q agent's mean error on its chosen actions, over the true values' range.


def can_take(agent: str, guise: str) -> bool:
    traits = AGENTS[agent].traits
    return {
        "late": "recurrent" in traits,  # What is owed is not in the observation.
        "at-end": "recurrent" in traits,
        "remembered": "recurrent" in traits,
        "time-limit": "value" in traits,  # REINFORCE never bootstraps.
        "masks": "sac" not in traits,
        "thresholds": "policy" in traits,  # sac has them in every guise.
        "csv": "replay" in traits,  # The others only copy their logs.
        "set": "sac" not in traits,
        "goals": "replay" in traits,
        "trial": "recurrent" in traits,
        "curious": "q" in traits,
    }.get(guise, True)


def usual_steps(agent: str, guise: str) -> int:
    """Fewer for agents that train much on each step, and more for those that train once on it."""
    traits = AGENTS[agent].traits
    steps = 40_000 if "sac" in traits else 100_000 if "minibatch" in traits else 300_000
    return int(steps * {"picture": 0.5, "rare": 3, "csv": 5, "turns": 2}.get(guise, 1))


def trial(agent: str, guise: str, seed: int, folder: Path, **settings: Any) -> Verdict:
    """`seed` draws the problem and seeds the run. Evaluations are off, so the last weights are scored."""
    continuous = guise == "thresholds" or "sac" in AGENTS[agent].traits
    options: dict[str, Any] = {"guise": guise, "problem": seed, "continuous": continuous}
    given: dict[str, Any] = {
        "steps": usual_steps(agent, guise),
        "seed": seed,
        "eval_every": 0,
        "final_episodes": 1,
    }
    given |= (
        {"episode_cap": 8 * (1 + (guise in ("trial", "turns")))} if "episodes" in AGENTS[agent].traits else {}
    )  # It only saves padding.
    given |= {"curiosity": 1} if guise == "curious" else {}
    given |= guises.SETTINGS.get(guise, {})
    env = f"{guises.__name__}:{'make_vector' if guise == 'vector' else 'make'}"
    source: dict[str, Any] = {"env": env, "env_kwargs": options}
    if guise == "csv":
        source = _logged(guises.make(**options), folder / "log.csv")
    if guise == "start":
        _drive(agent, options, out=folder / "run", quiet=True, **given | settings)
    else:
        beliefrl.train(agent, out=folder / "run", quiet=True, **source, **given | settings)
    return judge(beliefrl.load(folder / "run"), options)


def _drive(agent: str, options: dict[str, Any], **settings: Any) -> None:
    """In a loop of our own, over as many plants as `train` would have. Half of the episodes are cut off."""
    count = beliefrl.describe(agent=agent).settings["n_envs"].value
    envs = [guises.make(**options) for _ in range(count)]
    if "episodes" not in AGENTS[agent].traits:
        envs[::2] = [TimeLimit(env, STAGES - 1) for env in envs[::2]]
    seen, rewards = [env.reset(seed=seed)[0] for seed, env in enumerate(envs)], None
    spaces = envs[0].observation_space, envs[0].action_space
    with beliefrl.start(agent, *spaces, n_envs=count, **settings) as learner:
        for _ in range(settings["steps"] // count):
            steps = [env.step(x) for env, x in zip(envs, learner.act(seen, reward=rewards), strict=True)]
            seen, rewards, terminated, truncated, _ = map(list, zip(*steps, strict=True))
            learner.end(seen, rewards, terminated, which=(ended := np.logical_or(terminated, truncated)))
            seen = [
                env.reset()[0] if is_over else x for env, x, is_over in zip(envs, seen, ended, strict=True)
            ]


def _logged(env: Any, path: Path) -> dict[str, Any]:
    """Writes random play, and gives the settings that learn from it."""
    names = [f"s{state}" for state in range(STATES + 1)]
    env.action_space.seed(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["episode", *names, "action", "reward", "terminated"])
        for episode in range(_LOGGED_EPISODES):
            seen, terminated = env.reset(seed=episode)[0], False
            while not terminated:
                action = env.action_space.sample()
                after, reward, terminated, *_ = env.step(action)
                writer.writerow([episode, *seen, action.item(), reward, terminated])
                seen = after
    return {"offline": True, "demos": path, "columns": [f"observation={','.join(names)}"]}


def judge(policy: Any, options: dict[str, Any]) -> Verdict:
    """The regrets of an episode's choices add up to what it loses on average, without the rewards' noise."""
    env = guises.make(**options)
    plain: Plain = (env.env if options["guise"] in ("team", "turns") else env).unwrapped
    plain.choices, episodes = [], policy.config.trial_episodes or 1
    env = Trials(env, episodes) if episodes > 1 else env
    has_true_values = options["guise"] in ("plain", "curious") and policy.agent.scores_name == "qvalues"
    play = _play_game if options["guise"] == "turns" else _play
    values = [value for seed in range(_EPISODES) for value in play(policy, env, seed, has_true_values)]
    taken, problem = tuple(np.transpose(plain.choices)), plain.problem
    score = 1 - problem.regrets[taken].sum() / _EPISODES / episodes / _regret_of_random_play(options)
    if not has_true_values:
        return Verdict(score, None)
    errors = np.abs(np.array(values) - problem.qvalues[taken])
    return Verdict(score, float(errors.mean() / np.ptp(problem.qvalues[taken])))


def _play(policy: Any, env: Any, seed: int, with_values: bool) -> list[float]:
    seen, belief, values = env.reset(seed=seed)[0], policy.initial_belief(seed), []
    reward: Any = 0.0
    info: Any = {}
    while True:
        mask = env.action_masks() if hasattr(env, "action_masks") else None
        action, after = policy.act(seen, belief, reward, mask, new_episode=NEW_EPISODE in info)
        values += [policy.predict_qvalues(seen, belief, reward)[action]] if with_values else []
        (seen, reward, terminated, truncated, info), belief = env.step(action), after
        if isinstance(env, guises.Team):
            reward, terminated = {"keeper": 0.0, **reward}, "solver" not in env.agents
        if terminated or truncated:
            return values


def _play_game(policy: Any, env: Any, seed: int, with_values: bool) -> list[float]:
    env.reset(seed=seed)
    belief = policy.initial_belief(seed)
    while not env.terminations[name := env.agent_selection]:
        seen, reward, *_ = env.last()
        moves, belief = policy.act({name: seen}, belief, {name: reward})
        env.step(moves[name])
    return []


def _regret_of_random_play(options: dict[str, Any]) -> float:
    """Of an episode, from the exact chance of being in each state."""
    problem = Plain(options["problem"]).problem
    if options["guise"] == "time-limit":
        return problem.regrets.mean()
    chances, goes_on = np.zeros(STATES), 0.8 if options["guise"] == "chance" else 1
    chances[: guises.WIDTH] = 1 / guises.WIDTH
    for state in range(STATES - guises.WIDTH):
        chances[problem.next_states(state)] += goes_on * chances[state] * problem.moves[state].mean(axis=0)
    return chances @ problem.regrets.mean(axis=1)
