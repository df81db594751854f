"""The names of the added columns, within each dialect's rules. Class names are users' text."""

import re
from collections.abc import Iterable
from itertools import count

_MAX_NAME_BYTES = {"postgres": 63, "snowflake": 255, "bigquery": 300}
_FORBIDDEN_TEXT = {
    "bigquery": r"[^\w &%=+:'<>#|-]",
    "spark": r"\$(?=\{)",  # It substitutes ${variable} even in a quoted name.
}


def make_column_names(names: Iterable[str], dialect: str) -> dict[str, str]:
    """Forbidden characters become `_`, a long name is truncated, and one that then repeats gets a number."""
    column_names, used_keys = {}, set()
    for name in names:
        allowed = re.sub(_FORBIDDEN_TEXT[dialect], "_", name) if dialect in _FORBIDDEN_TEXT else name
        for number in count(1):
            suffix = f"_{number}" if number > 1 else ""
            end = _MAX_NAME_BYTES[dialect] - len(suffix) if dialect in _MAX_NAME_BYTES else None
            column_names[name] = allowed.encode()[:end].decode(errors="ignore") + suffix
            key = column_names[name].casefold() if dialect == "bigquery" else column_names[name]
            if key not in used_keys:
                break
        used_keys.add(key)
    return column_names
