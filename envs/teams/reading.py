"""Reading a team's spaces into a spec."""

from ...errors import UsageError
from ...specs import EnvSpec
from ..loading.recipe import EnvRecipe
from ..spaces.reading import read_spaces, same_spaces
from .adapters import Team, Turn
from .spaces import TeamCodec, joint_spec


def read_team(team: Team, recipe: EnvRecipe, saved: EnvSpec | None) -> EnvSpec:
    """The team's spec; or `saved`, if that fits the team."""
    turn = team.reset(seed=0)
    has_masks = _has_masks(team, turn)
    reads_text = saved is None or any(part.words for part in saved.parts)  # Texts may be messages.
    members, kinds = [], [*recipe.observation_kind, *["text"] * reads_text]
    for name, pair in zip(team.names, team.spaces, strict=True):
        try:
            member = read_spaces(
                *pair, observation_kind=kinds, channels=recipe.channels, choose_from=recipe.choose_from
            )
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from error
        members.append(member.maskable() if has_masks else member)
    if recipe.choose_from is not None and len(set(members)) > 1:
        raise UsageError("--choose-from needs a team whose agents all have the same spaces.")
    state = team.state() if recipe.reads_team_state else None
    spec = joint_spec(team, members, 0 if state is None else state.size, recipe.has_rivals)
    if saved and not same_team(saved, spec):
        raise UsageError(
            f"{recipe.env} does not fit the agent, which was trained on {saved}. This environment has {spec}."
        )
    spec = recipe.with_room(saved, spec) if saved else spec
    TeamCodec(spec).encode(turn.observations, {})  # Raises now if an observation does not fit.
    return spec


def _has_masks(team: Team, turn: Turn) -> bool:
    """Beside the observations. In a turn-based game, those that have yet to move may have them too."""
    masks = (team.cut_off(turn) if team.takes_turns else turn).masks
    return any(mask is not None for mask in masks.values())


def same_team(saved: EnvSpec, found: EnvSpec) -> bool:
    if not (saved.team and found.team and saved.team.names == found.team.names):
        return False
    if saved.action.sizes != found.action.sizes or saved.team.takes_turns != found.team.takes_turns:
        return False
    return all(map(same_spaces, saved.team.members, found.team.members))
