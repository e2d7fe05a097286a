"""The settings of a run: their schema, their defaults, and how a user's choices are resolved."""

from .checking import FIELDS, as_words, check, flag, kind_of, read_file, to_number
from .resolving import DERIVED, choices_behind, choose, resolve
from .schema import Config

__all__ = [
    "DERIVED",
    "FIELDS",
    "Config",
    "as_words",
    "check",
    "choices_behind",
    "choose",
    "flag",
    "kind_of",
    "read_file",
    "resolve",
    "to_number",
]
