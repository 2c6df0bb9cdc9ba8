import contextlib
import sys
from pathlib import Path

import pytest

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("pte", "xnnpack")]

from app import PROCESSORS, App


@pytest.fixture(scope="session")
def apps():
    """A running app for each processor."""
    with contextlib.ExitStack() as stack:
        yield {processor: stack.enter_context(App(processor)) for processor in PROCESSORS}
