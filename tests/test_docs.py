import re
import shlex

import pytest
from kit import ROOT

from beliefrl import UsageError, settings
from beliefrl.cli import flags
from beliefrl.cli.reference import reference
from beliefrl.commands.arms import read_variations
from beliefrl.envs.loading.controllers import find_controller
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.system.usercode import import_object

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *sorted((ROOT / "examples").glob("*.py"))]


def test_the_flag_reference_is_up_to_date():
    assert (ROOT / "docs/flags.md").read_text() == reference() + "\n"


def check_command(line):
    """Raises UsageError unless its flags, their values and the names in it are all good."""
    command, arguments = flags.parse(shlex.split(line, comments=True))
    given = settings.check({name: value for name, value in arguments.items() if name in settings.FIELDS})
    for agent in arguments.get("agents", ()):
        settings.check({"agent": agent})
    read_variations(arguments.get("vary", ()))
    for name in arguments.keys() & {"episodes", "seeds", "trials", "jobs"}:
        settings.to_number(name, arguments[name], int, low=1)
    for name in [*arguments.get("baselines", ()), *filter(None, [arguments.get("controller")])]:
        find_controller(name)
    for name in settings.imported_names(given).values():
        import_object(name)
    for env in [*arguments.get("envs", ()), *filter(None, [given.get("env")])]:
        EnvRecipe(env, given.get("env_kwargs", {})).make().close()
    if command == "train" and "env" in given and "init" not in given:
        assert given.items() <= settings.choose(given).items()


@pytest.mark.parametrize(
    "line", ["--agent nonsense", "--steps many", "--env Nowhere-v0", "eval a --episodes x"]
)
def test_a_wrong_command_would_be_caught(line):
    with pytest.raises(UsageError):
        check_command(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_are_valid(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = page.read_text().replace("\\\n", " ")
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
    for line in re.findall(r"^ *python run\.py (.*)", text, re.MULTILINE):
        check_command(line)
