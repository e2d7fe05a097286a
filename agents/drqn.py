"""Deep recurrent Q-learning."""

from typing import Any

from ..networks import FeatureNet, HiddenState, QValueNet
from ..specs import EnvSpec
from .dqn import DQN


class DRQN(DQN):
    """DQN with a memory. It learns from sequences, so its targets are Peng's Q(λ) by default."""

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
