"""Imported for what the modules in `_emulation` register."""

from texelflow._base.kernel import import_families

import_families("texelflow._rules._emulation")
