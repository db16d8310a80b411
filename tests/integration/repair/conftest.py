import pytest
from lab import Environment


@pytest.fixture
def env(daemon, work):
    return Environment(work, daemon)
