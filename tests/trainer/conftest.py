import os
from unittest.mock import patch

import pytest


@pytest.fixture(autouse=True)
def own_environment():
    """Lightning keeps the seed and the ranks' addresses in the environment."""
    with patch.dict(os.environ):
        os.environ.pop("PL_GLOBAL_SEED", None)
        yield
