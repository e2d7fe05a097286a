"""The settings of a run: their schema, their defaults, and how a user's choices are resolved."""

from .checking import FIELDS, as_words, check, flag, imported_names, kind_of, read_file, to_number
from .classes import entry_for
from .resolving import (
    CHOSEN_SOURCES,
    DERIVED,
    Resolved,
    choices_behind,
    choose,
    effects_in,
    probe_cap,
    resolve,
    resolve_with_sources,
)
from .schema import Config

__all__ = [
    "CHOSEN_SOURCES",
    "DERIVED",
    "FIELDS",
    "Config",
    "Resolved",
    "as_words",
    "check",
    "choices_behind",
    "choose",
    "effects_in",
    "entry_for",
    "flag",
    "imported_names",
    "kind_of",
    "probe_cap",
    "read_file",
    "resolve",
    "resolve_with_sources",
    "to_number",
]
