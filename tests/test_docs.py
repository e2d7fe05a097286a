import re
import shlex

import pytest
from kit import ROOT

from beliefrl.cli import flags
from beliefrl.cli.reference import reference

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_flag_reference_is_up_to_date():
    assert (ROOT / "docs/flags.md").read_text() == reference() + "\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for command in re.findall(r"^python run\.py (.*)", text, re.MULTILINE):
        assert flags.parse(shlex.split(command, comments=True))[0] in flags.SUMMARIES
