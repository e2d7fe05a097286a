import gc
import os
import tempfile

import pytest
from hypothesis import Phase, settings

from beliefrl.system.startup import import_tensorflow

# Tests share two cores, and many of them compile the same programs.
_cache = tempfile.TemporaryDirectory(prefix="beliefrl-xla-")
os.environ["BELIEFRL_CACHE"] = _cache.name
os.environ["TF_NUM_INTRAOP_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
import_tensorflow()

import kit  # noqa: E402
import tensorflow as tf  # noqa: E402

from beliefrl.training.backend import builds, device  # noqa: E402

device.tune_xla()
gc.freeze()  # Tracing makes many objects, and each collection would search all of TensorFlow.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    phases=[Phase.explicit, Phase.generate, Phase.shrink],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    builds.forget_builds()  # Tests patch the code that is traced.
    while kit.STARTED:  # A failed test must not leave a run behind.
        kit.STARTED.pop().kill()


@pytest.fixture
def no_xla(monkeypatch):
    """For short runs that are not about XLA: plain graphs start seconds sooner."""

    def traced(self, function):
        return tf.function(function, autograph=False)

    monkeypatch.setattr(device.Compiler, "traced", traced)
