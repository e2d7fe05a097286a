"""Running statistics that make learning indifferent to the units of observations and rewards."""

from .inputs import InputScaler
from .outliers import OutlierLimit
from .values import ValueScale

__all__ = ["InputScaler", "OutlierLimit", "ValueScale"]
