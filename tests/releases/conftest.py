"""Each test here runs once for each release: on its samples, or on its programs."""

from pathlib import Path

import pytest
from harness import Programs
from harness.packages import build_release
from harness.starter import public_folder


@pytest.fixture(
    scope="session", params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name
)
def samples(request):
    return request.param


@pytest.fixture(scope="session")
def old(samples):
    """The release's Programs."""
    with public_folder() as folder:
        yield Programs(folder, build_release((samples / "commit").read_text().strip()))
