"""Demonstrations as people save them."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from beliefrl import UsageError
from beliefrl.envs.logs.reading import read_logs
from beliefrl.envs.spaces import read_spaces

SEEN = spaces.Box(-9, 9, (1,))
SPEC = read_spaces(SEEN, spaces.Discrete(2))


def save(path="logs/0.npz", **changes):
    arrays = {"observation": np.arange(5.0)[:, None], "actions": [0, 1, 1, 0], "rewards": [1, 2, 3, 4]}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        np.savez(file, **arrays | {"terminated": True} | changes)


def outline(spec=SPEC):
    episodes = read_logs("logs", spec).episodes
    return [
        (each.observations[0][:, 0].tolist(), each.rewards.tolist(), each.terminated) for each in episodes
    ]


@pytest.mark.parametrize(
    "flags, ended",
    [
        ([0, 0, 0, 1], True),
        ([0, 0, 0, 0, 1], True),
        ("False", False),
        (["false"] * 3 + ["TRUE"], True),
        (0.0, False),
    ],
)
def test_terminated_is_read_in_its_usual_forms(flags, ended):
    save(terminated=flags)
    assert outline() == [([0, 1, 2, 3, 4], [1, 2, 3, 4], ended)]


def test_a_file_of_several_episodes_is_split(capsys):
    save(terminated=[False, True, False, False])
    assert outline() == [([0, 1, 2], [1, 2], True), ([2, 3, 4], [3, 4], False)]
    assert "0.npz: split" in capsys.readouterr().err
    save(truncated=[0, 1, 0, 0])
    assert outline() == [([0, 1, 2], [1, 2], False), ([2, 3, 4], [3, 4], True)]
    assert [each.has_last_observation for each in read_logs("logs", SPEC).episodes] == [False, True]


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"terminated": np.nan}, "true or false, not 'nan'"),
        ({"terminated": "done"}, "true or false, not 'done'"),
        ({"terminated": []}, "one flag, or 4, but has 0"),
        ({"terminated": [1, 0, 0, 0, 1]}, "one flag, or 4, but has 5"),
        ({"actions": np.array([{}] * 4)}, "actions holds Python objects"),
        ({"masks": [[1, 1], [1, 1], [1, 0], [1, 1], [1, 1]]}, "masks forbid the action in row 2"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(changes, message):
    save(**changes)
    with pytest.raises(UsageError, match=message):
        outline(read_spaces(SEEN, spaces.Discrete(2), masked=True))


@pytest.mark.parametrize("high", [1, np.inf])
def test_a_nested_action_must_keep_to_its_bounds(high):
    spec = read_spaces(SEEN, spaces.Dict(gear=spaces.Discrete(2), push=spaces.Box(0, high, (1,))))
    save(**{"actions.gear": [0, 1, 1, 0], "actions.push": [[0], [1], [-0.5], [0]]})
    with pytest.raises(UsageError, match=r"actions.push leave the bounds 0 to .*-0.5 in row 2"):
        outline(spec)


def test_every_file_is_read_or_named_unless_it_is_hidden(capsys):
    for path in ("logs/A.NPZ", "logs/june/b.npz", "elsewhere/c.npz"):
        save(path, notes=np.array([{"by": "night shift"}]))
    for path in ("logs/._A.npz", "logs/A.png", "logs/c.pkl"):
        Path(path).write_text("other")
    Path("logs/linked").symlink_to("../elsewhere")
    assert len(outline()) == 3
    assert capsys.readouterr().err.strip().endswith("leaves out logs/c.pkl.")


def test_a_file_of_another_kind_gets_no_advice_to_unpickle_it():
    np.save("one.npy", np.zeros(3))
    Path("two.npz").write_text("a,b")
    for name in ("one.npy", "two.npz"):
        with pytest.raises(UsageError, match=r"not an \.npz archive") as raised:
            read_logs(name, SPEC)
        assert "pickle" not in str(raised.value)


@pytest.mark.parametrize("as_jpeg", [True, False])
def test_minaris_jpeg_is_noticed(as_jpeg, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    import minari

    maps = {
        "observation_space": spaces.Box(0, 255, (32, 32, 3), np.uint8),
        "action_space": spaces.Discrete(2),
    }
    cells = np.random.default_rng(0).integers(9, size=(2, 32, 32, 3), dtype=np.uint8)
    steps = {"actions": [1], "rewards": [1.0], "terminations": [True], "truncations": [False], "infos": {}}
    buffer = minari.data_collector.EpisodeBuffer(observations=list(cells), **steps)
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers("maps-v0", [buffer], jpeg_encoding=as_jpeg, **maps)
    (episode,) = read_logs("maps-v0", read_spaces(*maps.values())).episodes
    is_altered = not np.array_equal(episode.observations[0], cells)
    assert ("jpeg_encoding=False" in capsys.readouterr().err) == is_altered == as_jpeg
