"""The oldest and the newest PyTorch, each imported once."""

import os

import pytest
from harness import BUILD
from harness.starter import daemon_starter
from projects import Project
from torch_forks import Forks


@pytest.fixture(scope="session")
def torch_daemon(programs):
    """One serves all, as it hashes the compilers and PyTorch's libraries once."""
    with daemon_starter(programs) as start:
        yield start()


class Releases(dict):
    """Forks for "new" and "old". Each is started when a test first asks for it."""

    def __init__(self, folder, environment):
        self._folder, self._environment = folder, environment

    def __missing__(self, age):
        variable = f"KERNCACHE_TEST_TORCH_{age.upper()}"
        if variable not in os.environ:
            pytest.skip(f"needs a Python with PyTorch, named by {variable}")
        (self._folder / age).mkdir()
        self[age] = Forks(os.environ[variable], self._folder / age, self._environment)
        return self[age]


@pytest.fixture(scope="session")
def releases(torch_daemon, tmp_path_factory):
    folder = tmp_path_factory.mktemp("torch")
    environment = {**os.environ, **torch_daemon.env}
    environment.update(PYTHONPATH=str(BUILD / "python"), TMPDIR=str(folder))
    # Without bytecode, each of the ranks would take three times as long to import PyTorch.
    environment.update(PYTHONDONTWRITEBYTECODE="")
    environment.update(CUDA_VISIBLE_DEVICES="")  # a fork cannot use a GPU that its parent has seen
    forks = Releases(folder, environment)
    yield forks
    for release in forks.values():
        release.close()


@pytest.fixture(params=["new", "old"])
def project(request, releases, tmp_path):
    return Project(releases[request.param], tmp_path)


@pytest.fixture
def newest(releases, tmp_path):
    """For what does not depend on the release."""
    return Project(releases["new"], tmp_path)
