"""Running statistics that make learning indifferent to the units of observations and rewards."""

from .inputs import InputScaler
from .level import RewardLevel
from .outliers import OutlierLimit
from .values import ValueScale

__all__ = ["InputScaler", "OutlierLimit", "RewardLevel", "ValueScale"]
