from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of real scenes, which is kept outside the repository."""
    if not DATA.is_dir():
        pytest.skip("the real test data is not beside this checkout")
    return DATA
