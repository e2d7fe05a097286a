"""The settings of a run: their schema, their defaults, and how a user's choices are resolved."""

from .checking import FIELDS, as_words, check, flag, imported_names, kind_of, read_file, to_number
from .own_agents import entry_for
from .resolving import DERIVED, choices_behind, choose, probe_cap, resolve
from .schema import Config

__all__ = [
    "DERIVED",
    "FIELDS",
    "Config",
    "as_words",
    "check",
    "choices_behind",
    "choose",
    "entry_for",
    "flag",
    "imported_names",
    "kind_of",
    "probe_cap",
    "read_file",
    "resolve",
    "to_number",
]
