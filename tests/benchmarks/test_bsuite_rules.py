import numpy as np
import pytest

from benchmarks.bsuite.rules import RULES, Played


def runs(figure, *episodes, **setting):
    return [Played(setting, {figure: np.array(each, float)}) for each in episodes]


@pytest.mark.parametrize(
    "experiment, played, score",
    [
        ("bandit", runs("total_regret", [0.4, 0], [0, 0]), 0.8),
        ("catch_noise", runs("total_regret", [0], [0.8]), (0.75 + 0.5) / 2),
        ("cartpole", runs("raw_return", [0, 600], [100, 100]), (0.2 + 0.5) / 2),
        ("mountain_car", runs("raw_return", [-1000, -200]), 0.5),
        ("memory_len", runs("total_perfect", [1, 1, 0], [1, 0, 1, 1, 0]), 0.5),
        ("deep_sea", runs("total_bad_episodes", [1] * 800 + [0] * 999, [1] * 950 + [0] * 999, size=10), 0.5),
    ],
)
def test_scores_follow_bsuites_rules(experiment, played, score):
    assert RULES[experiment](played) == pytest.approx(score)
