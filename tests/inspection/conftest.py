import pytest

import dealias


@pytest.fixture
def lower(tmp_path):
    return lambda program, **options: dealias.lower(program, tmp_path / "m.pte", **options).path
