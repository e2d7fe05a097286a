"""For people who have a GPU: trains every agent there, and checks placement and learning."""

import argparse
import contextlib
import gc
import tempfile
from typing import Any

import numpy as np

import beliefrl
from beliefrl import settings
from beliefrl.settings.registry import AGENTS
from beliefrl.system.startup import import_tensorflow


def _task(agent: str) -> tuple[str, float, int]:
    """The environment, the return that counts as learned, and the steps."""
    if "sac" in AGENTS[agent].traits:
        return "tf/Pendulum-v1", -250, 30_000
    return (
        ("tf/TMaze-v0", 0.95, 500_000)
        if "recurrent" in AGENTS[agent].traits
        else ("tf/CartPole-v1", 450, 500_000)
    )


def acts_from_any_scope(run: str, devices: list[str]) -> bool:
    """A loaded policy sits on the CPU, whatever the caller's device is."""
    import tensorflow as tf

    policy = beliefrl.load(run)
    observation, actions = np.zeros(policy.agent.spec.parts[0].raw_shape), []
    for device in (None, None, *devices):
        with tf.device(device) if device else contextlib.nullcontext():
            actions.append(policy.act(observation, policy.initial_belief(0), reward=0.0)[0])
    return all(np.array_equal(action, actions[0]) for action in actions)


def misplaced(agent: str, device: str, **options: Any) -> list[str]:
    """Run one compiled session. Names whatever is int32, off `device`, or not compiled by XLA."""
    import_tensorflow()
    import tensorflow as tf

    from beliefrl.commands import run_env, train
    from beliefrl.envs.source import EnvSource
    from beliefrl.training import assemble

    def variables() -> dict[int, Any]:
        return {id(found): found for found in gc.get_objects() if issubclass(type(found), tf.Variable)}

    replay = {"replay": "prioritized"} if "replay" in AGENTS[agent].traits else {}
    config = settings.resolve(settings.choose({"agent": agent, "env": _task(agent)[0], **replay, **options}))
    earlier = variables()
    with tf.device(device), EnvSource(run_env.recipe_for(config)) as source:
        trainer: Any = train.make_trainer(assemble.make_agent(config, source.spec), config, source)
        status = trainer.compiler(lambda: trainer.learner.learn(trainer.collector.collect()))()
    made = [
        variable
        for key, variable in variables().items()
        if key not in earlier and hasattr(variable, "handle")
    ]
    problems = [f"{v.name} is on {v.device}" for v in made if not v.device.endswith(device[1:])]
    problems += [f"{v.name} is int32" for v in made if v.dtype == tf.int32]
    checks = {
        "no variables were found": len(made) >= len(trainer.variables()),
        "the update is not compiled": trainer.compiler.xla,
        f"the update ran on {status.backing_device}": status.backing_device.endswith(device[1:]),
    }
    return problems + [problem for problem, holds in checks.items() if not holds]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--precision", choices=["float32", "mixed"], default="float32")
    arguments = parser.parse_args()
    failed = False
    for agent in arguments.agents:
        env, needed, steps = _task(agent)
        with tempfile.TemporaryDirectory() as folder:
            try:
                options = {"device": arguments.device, "precision": arguments.precision}
                result = beliefrl.train(agent, env, out=folder, steps=steps, quiet=True, **options)
                acts = acts_from_any_scope(folder, [f"/{arguments.device.upper()}:0", "/CPU:0"])
            except beliefrl.UsageError as error:
                parser.exit(2, f"error: {error}\n")
        problems = misplaced(agent, f"/{arguments.device.upper()}:0", precision=arguments.precision)
        if result.return_mean < needed:
            problems.append(f"the return is below {needed}")
        if not acts:
            problems.append("the loaded policy acts differently under another device")
        failed |= bool(problems)
        figures = f"{result.return_mean:.4g} on {env}, {result.steps_per_second:,.0f} steps/s"
        print(f"{agent:15}{figures}: {'; '.join(problems) or 'ok'}", flush=True)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
