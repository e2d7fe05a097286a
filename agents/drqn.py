"""Deep recurrent Q-learning (Hausknecht and Stone, 2015)."""

from typing import Any

from ..networks import FeatureNet, HiddenState, QValueNet
from ..specs import EnvSpec
from .dqn import DQN


class DRQN(DQN):
    """DQN with a memory. It learns from sequences, so its targets are Q(λ) (Peng and Williams, 1996).

    Args:
        spec, feature, qvalue, memory, td_lambda, n_step: as for `DQN` and `Agent`.
        options: their other keywords.
    """

    def __init__(
        self,
        spec: EnvSpec,
        feature: FeatureNet,
        qvalue: QValueNet,
        memory: HiddenState,
        *,
        td_lambda: float = 0.4,
        n_step: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(spec, feature, qvalue, memory, td_lambda=td_lambda, n_step=n_step, **options)
