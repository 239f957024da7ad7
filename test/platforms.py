"""What only some systems have."""

import os
import sys

import pytest
from stepwell.processors import host_platform
from stepwell.systems import X86

ARCHITECTURE = host_platform().architecture
IS_X86 = ARCHITECTURE == X86
IS_LINUX = sys.platform == "linux"
IS_WINDOWS = sys.platform == "win32"

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


def only_on_linux(reason):
    return pytest.mark.skipif(not IS_LINUX, reason=reason)


def make_link(link, target):
    """Windows lets few users make one, and Wine only pretends to."""
    try:
        link.symlink_to(target)
    except OSError as error:
        pytest.skip(f"cannot make a symbolic link: {error}")
    if not link.is_symlink():
        pytest.skip("cannot make a symbolic link")
