"""Shipping a part takes its own file and one field, as docs/architecture.md shows."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from kit import ROOT

from beliefrl.training.storage.metrics import read_metrics

CHECK = """
import json, beliefrl
on, textbook = (beliefrl.describe(agent="a3c", **given) for given in ({}, {"preset": "textbook"}))
beliefrl.train("a3c", "CartPole-v1", steps=8, n_envs=2, final_episodes=1, quiet=True, out="run")
print(json.dumps([[[part.name, part.off] for part in each.parts] for each in (on, textbook)]))
"""


@pytest.mark.slow
def test_the_manuals_part_is_trained_described_and_left_out_of_the_textbook():
    section = (ROOT / "docs/architecture.md").read_text().partition("## Shipping a part")[2]
    file, field = re.findall(r"```python\n(.*?)```", section, re.DOTALL)[:2]
    for folder in ("agents", "beliefrl", "envs", "networks", "training"):
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("__pycache__"))
    Path("agents/parts/small_activations.py").write_text(file)
    schema, heading = Path("beliefrl/settings/schema.py"), '    """Update"""\n'
    schema.write_text(schema.read_text().replace(heading, heading + re.sub(r"(?m)^(?=.)", "    ", field)))
    done = subprocess.run([sys.executable, "-c", CHECK], capture_output=True, text=True, check=True)
    on, textbook = map(dict, json.loads(done.stdout))
    assert on["small-activations"] == "--activation-cost 0.0" and "small-activations" not in textbook
    assert read_metrics(Path("run"))[-1]["loss/activations"] > 0
