"""Scaling what the networks are given."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ...networks.tensors import one_hot, where
from ...specs import EnvSpec, Part
from ..batches import Parts
from .level import RewardLevel
from .moments import USUAL_REACH, Moments, compressed
from .outliers import OutlierLimit, RobustMoments, SparseMoments
from .pixels import Background
from .sets import SetScaling

# A goal's axes share a unit. Magnified, jitter along one would tell hindsight's goals from real ones.
_GOAL_FLOOR = 0.3


class InputScaler:
    """Turns encoded observations into floats near [-1, 1], and the previous reward too."""

    def __init__(
        self,
        spec: EnvSpec,
        frame_stack: int,
        standardise: bool,
        outliers: OutlierLimit | None,
        robust: bool,
        pictures: Sequence[Part] = (),
        sparse: bool = False,
        relative_goals: bool = False,
    ) -> None:
        """`pictures` are the parts whose background is subtracted."""
        self._backgrounds = {part.name: Background(part) for part in pictures if standardise}
        self.parts, self._frames, self._outliers = spec.parts, frame_stack, outliers
        of_floats = (SparseMoments if sparse else RobustMoments) if robust else Moments
        self.moments = {
            part.name: (of_floats if part.dtype == "float32" else Moments)(part.shape[-1])
            for part in spec.parts
            if standardise and part.kind not in ("category", "set") and not part.brightest
        }
        kind = of_floats if standardise else None
        self.sets = {part.name: SetScaling(part, kind) for part in spec.parts if part.kind == "set"}
        self._goals = spec.goal_places if relative_goals else ()
        self._clips = spec.clips_inputs
        self._rewards, self.level = Moments(), RewardLevel()
        # Team members that lack a part show zeros there, which must stay out of its statistics.
        places = spec.team.part_places if spec.team else ()
        owners = {part.name: [at in own for own in places] for at, part in enumerate(spec.parts)}
        self._owners = {
            name: np.array(owners[name]) for name in self.moments if 0 < sum(owners[name]) < len(places)
        }

    def variables(self) -> dict[str, tf.Variable]:
        moments = self.moments | {name: x for each in self.sets.values() for name, x in each.moments.items()}
        sums = {name: each.sums for name, each in {**moments, "reward": self._rewards}.items()}
        robust = {name: each for name, each in moments.items() if isinstance(each, RobustMoments)}
        for name, each in self._backgrounds.items():
            sums |= {f"pixels/{name}": each.pixels, f"frames/{name}": each.frames}
            sums[f"contrast/{name}"] = each.contrast
        return sums | {f"histogram/{name}": each.histogram for name, each in robust.items()}

    def observe(self, observations: Parts, rewards: tf.Tensor, valid: tf.Tensor) -> None:
        """Count a session into the statistics. `rewards` already have their level subtracted."""
        for place, (part, values) in enumerate(zip(self.parts, observations, strict=True)):
            if part.name in self.moments:
                counted = valid & self._is_own(part, observations) if part.name in self._owners else valid
                for source in self._goals if place in self._goals else [place]:
                    self.moments[part.name].add(observations[source], counted)
            if part.name in self._backgrounds:
                self._backgrounds[part.name].add(values, valid)
            if part.name in self.sets:
                self.sets[part.name].add(values, valid)
        if self._outliers:
            limit = self._outliers.limit(rewards, valid)
            rewards = tf.clip_by_value(rewards, -limit, limit)
        self._rewards.add(rewards[..., None], valid & (rewards != 0))

    def observation(self, parts: Parts) -> Parts:
        """Scale observations whose frames are stacked."""
        scaled = [self._scaled(*pair, self._frames) for pair in zip(self.parts, parts, strict=True)]
        return tuple(
            where(~self._is_own(part, parts), 0.0, values) if part.name in self._owners else values
            for part, values in zip(self.parts, scaled, strict=True)
        )

    def goal_gap(self, scaled: Parts) -> list[tf.Tensor]:
        """The way from the achieved goal to the desired one, unless those are pictures or indices."""
        goals = [scaled[place] for place in self._goals]
        is_flat = goals and goals[0].shape.rank == 2 and goals[0].dtype.is_floating
        return [goals[1] - goals[0]] if is_flat else []

    def seen_frames(self, parts: Parts) -> Parts:
        """The newest frames of a larger stack."""
        pairs = zip(self.parts, parts, strict=True)
        return tuple(values[..., -self._frames * part.shape[-1] :] for part, values in pairs)

    def _is_own(self, part: Part, observations: Parts) -> tf.Tensor:
        """Whether each row's agent has this part. A team observation's last part is the agent's number."""
        return tf.gather(self._owners[part.name].astype(np.float32), observations[-1][..., -1]) > 0

    def flat(self, parts: Parts) -> tf.Tensor:
        """Single frames `[N, ...]`, scaled and joined as `[N, width]`."""
        scaled = [
            self.sets[part.name].summary(values) if part.items else self._scaled(part, values, frames=1)
            for part, values in zip(self.parts, parts, strict=True)
        ]
        # Embedded categories are still indices.
        scaled = [x if x.dtype.is_floating else tf.sin(tf.cast(x, tf.float32)) for x in scaled]
        return tf.concat(
            [tf.reshape(tf.cast(x, tf.float32), [-1, x.shape[1:].num_elements()]) for x in scaled], axis=1
        )

    def standardised(self, part: Part, frame: tf.Tensor) -> tf.Tensor:
        """One frame of a part as floats, by its running statistics if it has any."""
        values, moments = tf.cast(frame, tf.float32), self.moments.get(part.name)
        return moments.standardised(values, frames=1) if moments else values

    def _scaled(self, part: Part, values: tf.Tensor, frames: int) -> tf.Tensor:
        if part.kind == "category":
            return values if part.embedded else one_hot(values, part.sizes * frames)
        if part.name in self.sets:
            return self.sets[part.name].scaled(values)
        if part.name in self._backgrounds:
            return self._backgrounds[part.name].removed(values, frames)
        values = tf.cast(values, tf.float32)
        if part.name not in self.moments:
            return values * (1 / part.brightest) if part.brightest else values
        is_goal = part in (self.parts[place] for place in self._goals)
        return self._bounded(self.moments[part.name].standardised(values, frames, _GOAL_FLOOR * is_goal))

    def _bounded(self, scaled: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(scaled, -USUAL_REACH, USUAL_REACH) if self._clips else scaled

    def reward_size(self) -> tf.Tensor:
        """The root mean square of the environment's nonzero rewards, without their level."""
        return self._rewards.rms()

    def reward(self, rewards: tf.Tensor) -> tf.Tensor:
        scaled = (rewards - self.level.amount()) / tf.maximum(self.reward_size(), 1e-30)
        return self._bounded(compressed(scaled))
