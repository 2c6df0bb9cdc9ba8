import sys
from pathlib import Path

import pytest
import torch

sys.path.append(str(Path(__file__).parents[1] / "pte"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
