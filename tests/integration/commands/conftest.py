import pytest
from compilers import Shell


@pytest.fixture
def shell(common_daemon, work):
    return Shell(common_daemon, work)
