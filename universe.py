"""Stepwell's dialects for xDSL's own tools, which find them through an entry point."""

from xdsl.universe import Universe

from .driver.registry import own_dialects

UNIVERSE = Universe(all_dialects=own_dialects())
