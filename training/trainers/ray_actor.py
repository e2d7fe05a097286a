"""What runs inside a Ray actor. TensorFlow is imported late, so that it can be set up first."""

import os
import pickle
from typing import Any

from ...envs.pools.restarts import Restarts
from ...envs.source import EnvSource
from ...system.startup import import_tensorflow


class RemoteWorker:
    """`task` is a pickled role, config, recipe and spec. It is set up on first use, so that its errors
    come back as themselves and not as the actor's death."""

    def __init__(self, task: bytes) -> None:
        self._task = task
        self._source: EnvSource | None = None

    def session(self, payload: Any, restarts_used: int) -> tuple[Any, int]:
        """The answer, and the restarts that it took. `restarts_used` are those of the whole run."""
        if self._source is None:
            os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # The GPU is the learner's.
            import_tensorflow()
            role, config, recipe, spec = pickle.loads(self._task)
            self._source = EnvSource(recipe, spec, Restarts(config.restarts))
            self._session = role(config, self._source)
        self._source.restarts.used = restarts_used
        answer = self._session(payload)
        return answer, self._source.restarts.used - restarts_used

    def close(self) -> None:
        if self._source is not None:
            self._source.close()
