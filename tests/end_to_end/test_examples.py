import runpy

import gymnasium.utils.env_checker
from kit import ROOT, train

EXAMPLES = ROOT / "examples"


def test_the_hand_assembled_agent_learns():
    assert runpy.run_path(EXAMPLES / "by_hand.py")["main"]() > 100  # Without memory, about 40.


def test_the_compiled_environment_is_learned():
    result = train("a3c-lstm", f"{EXAMPLES}/compiled_env.py:HiddenTarget", steps=300_000, eval_every=0)
    assert result.return_mean > 12  # Without memory, about 9.


def test_catch_is_a_proper_environment_that_trains():
    gymnasium.utils.env_checker.check_env(
        runpy.run_path(EXAMPLES / "catch.py")["Catch"](), skip_render_check=True
    )
    result = train("drqn", f"{EXAMPLES}/catch.py:Catch", steps=1200, flicker=0.5, eval_every=0)
    assert result.updates > 0
