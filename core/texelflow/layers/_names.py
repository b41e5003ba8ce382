"""The names of layers, by which files list them and their weights."""

import re
from collections import Counter
from collections.abc import Mapping

#: The names that layers get in a file, by their id, where these differ from their own.
Renames = Mapping[int, str]

_name_counts: Counter[str] = Counter()


def default_stem(class_name: str) -> str:
    stem = re.sub("(?<=[a-z])(?=[A-Z])|(?<=[0-9]D)(?=[A-Z])", "_", class_name.strip("_"))
    return stem.lower().replace("re_lu", "relu")


def claim_name(name: str, class_name: str) -> str:
    """The given name, or a new one that no earlier layer has, loaded ones included."""
    if not name:
        stem = default_stem(class_name)
        name = f"{stem}_{_name_counts[stem] + 1}"
    if not isinstance(name, str):
        raise TypeError(f"a layer's name is a string, got {name!r}")
    if numbered := re.fullmatch(r"(.+)_([0-9]{1,9})", name):
        _name_counts[numbered[1]] = max(_name_counts[numbered[1]], int(numbered[2]))
    return name
