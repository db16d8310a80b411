"""The oldest and the newest Triton, each with its PyTorch."""

import os

import pytest
from checkouts import Checkout
from harness.tiers import Folder

VARIABLES = {"new": "KERNCACHE_TEST_TORCH_NEW", "old": "KERNCACHE_TEST_TRITON_OLD"}


def checkout_for(age, work, programs):
    if VARIABLES[age] not in os.environ:
        pytest.skip(f"needs a Python with PyTorch and Triton, named by {VARIABLES[age]}")
    return Checkout(os.environ[VARIABLES[age]], work / "a project", programs)


@pytest.fixture(params=VARIABLES)
def checkout(request, work, programs):
    return checkout_for(request.param, work, programs)


@pytest.fixture
def newest(work, programs):
    """For what does not depend on the release."""
    return checkout_for("new", work, programs)


@pytest.fixture
def tier(work):
    return Folder(work)
