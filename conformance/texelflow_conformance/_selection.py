"""Which cases a run covers."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from texelflow.extend import SavedCase, printable, read_cases
from texelflow_conformance._cases import CHECKS, Case, cases
from texelflow_conformance._entry import ENTRIES, family_of
from texelflow_conformance._trial import check_of, kernel_of


def _matching(what: str, patterns: Sequence[str], names: Collection[str]) -> set[str]:
    """The names that match any pattern, or all if there is none. A typo must not pass as a run."""
    found = set() if patterns else set(names)
    for pattern in patterns:
        matches = {name for name in names if fnmatchcase(name.lower(), pattern.lower())}
        if not matches:
            parts = sorted(name for name in names if pattern.lower() in name.lower())
            close = sorted(names) if len(names) < 40 else parts[:5]
            close = close or difflib.get_close_matches(pattern, names)
            hint = f"; try {printable(', '.join(close))}" if close else ""
            raise ValueError(f"no {what} matches {pattern!r}{hint}")
        found |= matches
    return found


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Each filter is a list of glob patterns, and an empty one lets everything through."""

    kernels: Sequence[str] = ()
    families: Sequence[str] = ()
    checks: Sequence[str] = ()
    ids: Sequence[str] = ()
    #: Case files, which take the place of the entries.
    files: Sequence[str] = ()
    seed: int = 0
    full: bool = False
    #: Only the hand-picked examples.
    quick: bool = False
    #: Which share of the families, out of how many. A family's kernels tend to share shaders.
    share: tuple[int, int] = (0, 1)

    @property
    def is_whole(self) -> bool:
        return not (self.kernels or self.families or self.checks or self.ids or self.files)

    def check_names(self) -> set[str]:
        return _matching("check", self.checks, CHECKS)

    def has_id(self, id: str) -> bool:
        return not self.ids or any(id == p or fnmatchcase(id, p) for p in self.ids)

    def _saved(self) -> list[SavedCase]:
        return [case for file in self.files for case in read_cases(file)]

    def _kernel_names(self, saved: Sequence[SavedCase]) -> list[str]:
        known = {case.kernel for case in saved} or set(ENTRIES)
        families = _matching("family", self.families, set(map(family_of, known)))
        names = _matching("kernel", self.kernels, known)
        mine = sorted(families)[self.share[0] :: self.share[1]]
        return sorted(name for name in names if family_of(name) in mine)

    def kernel_names(self) -> list[str]:
        return self._kernel_names(self._saved())

    def __iter__(self) -> Iterator[Case | SavedCase]:
        """The cases, kernel by kernel."""
        saved = self._saved()
        names = self._kernel_names(saved)
        chosen = sorted((case for case in saved if case.kernel in names), key=kernel_of)
        checks = _matching("check", self.checks, {*CHECKS, *map(check_of, saved)})
        made = cases(names, seed=self.seed, full=self.full, quick=self.quick)
        for case in chosen if saved else made:
            if self.has_id(case.id) and check_of(case) in checks:
                yield case
