import pytest
import torch
from executorch.extension.pybindings import portable_lib

import dealias


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    portable_lib._unsafe_reset_threadpool(1)
    with torch.no_grad():
        yield


@pytest.fixture
def lower(tmp_path):
    """Each file has a name of its own, since the runtime maps it."""

    def lower_to_new_file(programs, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.pte"
        return dealias.lower(programs, path, **options)

    return lower_to_new_file
