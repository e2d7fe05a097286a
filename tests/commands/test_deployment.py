"""What a user does with a saved agent: act, record, export."""

import dataclasses
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import onnxruntime
import pytest
import simulators
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from gymnasium import spaces
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from kit import ENVIRONMENT, FIXTURES, ROOT, assert_same, config_for, play, scramble
from PIL import Image

import beliefrl
from beliefrl import UsageError, cli
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.source import EnvSource
from beliefrl.envs.spaces import read_spaces
from beliefrl.training import assemble
from beliefrl.training.policy import Policy
from beliefrl.training.storage import checkpoints
from beliefrl.training.storage.rundir import Run


def untrained_run(path, name, env, spec=None, **options):
    """A saved agent with random weights and statistics, which acts differently on every input."""
    spec = spec or EnvSource(EnvRecipe(env, options.get("env_kwargs", {}))).spec
    config = dataclasses.replace(config_for(name, spec, hidden=[8], **options), env=env)
    agent = scramble(assemble.make_seeded_agent(config, spec))
    for name, sums in agent.scaler.variables().items():
        if name.startswith(("pixels/", "frames/")):
            sums.assign(np.full(sums.shape, 2.0 if name.startswith("frames/") else 60.0))
        elif not name.startswith(("histogram", "contrast")):
            sums.assign(np.ones(sums.shape) * [[2], [1], [3]])
    with Run(Path(path), config, spec).creating() as draft:
        checkpoints.save(draft.checkpoint("latest"), agent.variables(), {})
    return Policy(agent, config)


leaves = st.sampled_from(
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiBinary([2, 2]),
        spaces.Box(-np.inf, np.inf, (), np.float64),
        spaces.Box(0, 9, (2,), np.int16),
        spaces.Box(0, 1, (5, 5, 2), bool),
    ]
)
nested = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=2).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from(["a", "B/c", "0"]), inner, min_size=1, max_size=2).map(spaces.Dict)
    ),
    max_leaves=4,
)


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(space=nested, actions=leaves.filter(lambda space: space.dtype != bool))
@pytest.mark.slow
def test_any_nested_space_goes_through_act_save_and_load(no_xla, space, actions):
    path = Path(tempfile.mkdtemp(dir=".")) / "run"
    original = untrained_run(path, "ppo-lstm", "gone:Env", read_spaces(space, actions), frame_stack=2)
    space.seed(0)
    observations, played = [space.sample() for _ in range(3)], []
    for policy in (original, beliefrl.load(path)):
        belief, chosen = policy.initial_belief(seed=1), []
        for observation in observations:
            action, belief = policy.act(observation, belief, reward=0.5, deterministic=False)
            assert actions.contains(action)
            chosen.append((action, belief))
        played.append(chosen)
    assert_same(*played)


def test_a_belief_is_a_value_and_a_missing_reward_is_an_error():
    policy = beliefrl.load(FIXTURES / "drqn")
    cue, corridor = np.float32([1, 0, 0, 1]), np.float32([0, 1, 0, 0])
    _, belief = policy.act(cue, policy.initial_belief(), reward=0)
    before = policy.predict_qvalues(corridor, belief, reward=0)
    policy.act(-cue, belief, reward=1)
    np.testing.assert_array_equal(policy.predict_qvalues(corridor, belief, reward=0), before)
    assert policy.act(corridor, belief, reward=0, mask=[0, 0, 1, 0])[0] == 2
    with pytest.raises(ValueError, match="read-only"):
        belief.memory[0][:] = 0
    with pytest.raises(UsageError, match="Pass reward="):
        policy.act(corridor, belief)


@pytest.mark.parametrize("name, env", [("a3c", "CartPole-v1"), ("drqn", "tf/TMaze-v0")])
def test_eval_recording_and_act_play_the_same_episodes(name, env, no_xla):
    policy = untrained_run("run", name, env)
    recorded = beliefrl.evaluate("run", episodes=2, seed=4, record="out")
    assert beliefrl.evaluate("run", episodes=2, seed=4).returns == recorded.returns
    for video, expected in zip(recorded.recordings, recorded.returns, strict=True):
        trajectory = np.load(Path(video).with_suffix(".npz"), allow_pickle=False)
        actions, total = play(policy, gym.make(env), int(trajectory["seed"]))
        assert trajectory["actions"].tolist() == actions
        assert total == pytest.approx(expected) == trajectory["rewards"].sum()
        assert (
            len(trajectory["observation"])
            == imageio_ffmpeg.count_frames_and_secs(video)[0]
            == len(actions) + 1
        )
        scores = trajectory["qvalues" if name == "drqn" else "probabilities"]
        assert len(scores) == len(trajectory["values"]) == len(actions)
        assert trajectory["beliefs"].shape == (len(actions), sum(policy.agent.body.memory.state_sizes))
        assert np.asarray(Image.open(Path(video).with_suffix(".png"))).std() > 10


def test_videos_have_the_environments_rate_and_never_replace_each_other(no_xla):
    untrained_run("run", "a3c", "toy_envs:Picture", env_kwargs={"shape": [4]})
    paths = [
        beliefrl.evaluate("run", episodes=1, record="out", video=kind).recordings[0]
        for kind in ("mp4", "gif")
    ]
    assert paths == ["out/episode-000.mp4", "out/episode-001.gif"]
    assert next(imageio_ffmpeg.read_frames(paths[0]))["fps"] == 7
    with Image.open(paths[1]) as gif:
        gif.seek(3)
        assert gif.n_frames == 4 and np.asarray(gif.convert("L")).mean() == pytest.approx(180, abs=2)


def test_an_environment_that_draws_nothing_gets_a_trajectory_and_its_text(no_xla):
    untrained_run("run", "dqn", "toy_envs:Talkative")
    result = beliefrl.evaluate("run", episodes=1, record="out", env_kwargs={"length": 2})
    assert result.recordings == ["out/episode-000.npz"] and result.lengths == [2]
    assert Path("out/episode-000.txt").read_text().endswith("--- step 2\ntime is 2\n")


@pytest.mark.parametrize("kwargs", [{}, {"key": "render.modes", "mode": "rgb_array"}])
def test_lists_of_very_wide_frames_and_the_old_key_make_a_video(kwargs):
    result = beliefrl.evaluate(
        controller="random", env="odd_envs:Filmstrip", env_kwargs=kwargs, episodes=1, record="out"
    )
    assert imageio_ffmpeg.count_frames_and_secs(result.recordings[0])[0] == 4


@pytest.mark.slow
def test_exported_models_give_the_policys_actions_without_beliefrl(capsys, no_xla):
    cases = {
        "remembers[1]": ("sac-lstm", "toy_envs:Steer", {}, {"memory_size": 4, "head_hidden": [4]}),
        "nested": ("drqn", "toy_envs:Nested", {}, {"frame_stack": 2, "memory": "gru"}),
        "samples": ("a3c", "toy_envs:Masked", {"length": 9}, {}),
        "pixels": ("dqn", "toy_envs:Picture", {}, {"frame_stack": 2}),
        "attends": (
            "drqn",
            "odd_envs:MaskInside",
            {},
            {"memory": "attention", "memory_span": 4, "memory_size": 8},
        ),
        "recalls": (
            "drqn",
            "toy_envs:NoRepeats",
            {},
            {"memory": "attention", "memory_size": 8, "memory_span": 4},
        ),
        "codes": ("dqn", "odd_envs:Codes", {}, {}),
        "mixed": ("ppo-lstm", "odd_envs:Orders", {"mixed": True}, {"memory": f"{ROOT}/examples/lru.py:LRU"}),
        "switches": ("a3c", "toy_envs:Match", {"kind": "multi_binary"}, {}),
        "idle": ("dqn", "odd_envs:OneUnitIdle", {}, {}),
    }
    expected = {}
    for folder, (name, env, kwargs, options) in cases.items():
        policy = untrained_run(f"run-{folder}", name, env, env_kwargs=kwargs, **options)
        assert (
            beliefrl.export(f"run-{folder}", folder, onnx=True, allow_imports=True).onnx
            == f"{folder}/policy.onnx"
        )
        episodes = [play(policy, EnvRecipe(env, kwargs).make(), seed)[0] for seed in range(4)]
        expected[folder] = [
            [np.hstack(tf.nest.flatten(action)) for action in actions] for actions in episodes
        ]
    assert capsys.readouterr().err.count("--no-previous-reward") == 5
    with pytest.raises(UsageError, match="never writes over"):
        beliefrl.export("run-pixels", "pixels")
    task = json.dumps({folder: case[1:3] for folder, case in cases.items()})
    command = [sys.executable, ROOT / "tests/support/play_exported.py", task]
    found = json.loads(subprocess.run(command, env=ENVIRONMENT, check=True, stdout=subprocess.PIPE).stdout)
    for folder, episodes in expected.items():
        np.testing.assert_allclose(found[folder], [episodes] * 3, atol=1e-3, err_msg=folder)
    assert all(len(np.unique(expected[folder])) > 1 for folder in ("samples", "remembers[1]", "attends"))


@pytest.mark.parametrize("bound, dtype", [(5, "int64"), (2.0, "float16"), (0.1, "float64")])
def test_exported_actions_have_the_type_of_their_space(bound, dtype):
    kwargs = {"bound": bound, "dtype": dtype}
    untrained_run("run", "ppo", "simulators:Thrust", env_kwargs=kwargs)
    exported, space = beliefrl.export("run", "out", onnx=True), simulators.Thrust(**kwargs).action_space
    shapes = json.loads(Path(exported.signature).read_text())["inputs"]
    inputs = {name: np.full([1, *x["shape"]], 0.99, x["dtype"]) for name, x in shapes.items()}
    model = tf.saved_model.load(exported.saved_model)
    actions = [
        model.signatures["serving_default"](**inputs)["action"].numpy(),
        Interpreter(exported.tflite).get_signature_runner()(**inputs)["action"],
        onnxruntime.InferenceSession(exported.onnx).run(["action"], inputs)[0],
    ]
    assert all(action.dtype == dtype and space.contains(action[0]) for action in actions)


def test_an_export_without_room_names_the_cause_and_leaves_nothing(capsys):
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, usual[1]))
    try:
        status = cli.main(["export", str(FIXTURES / "dqn"), "--out", "out"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert status == 1 and capsys.readouterr().err.startswith("error: Cannot write")
    assert not any(Path("out").iterdir())
