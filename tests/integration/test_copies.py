"""Code that the client has kept is not sent again."""

import hashlib

import pytest
from kerncache import _native

CODE = bytes(range(256)) * 1000
DIGEST = hashlib.sha256(CODE).digest()
OTHER = hashlib.sha256(b"other").digest()

pytestmark = pytest.mark.usefixtures("daemon")


def claim(*copies):
    request = _native.recipe_request(b"kept", "")
    for digest in copies:
        request.add_copy(digest)
    return request.claim()


def publish(*copies, **parts):
    lease = claim(*copies)
    for name, content in parts.items():
        lease.add_part(name, content)
    return lease.publish("the log")[0]


def test_only_the_code_is_left_out_and_only_for_its_own_digest():
    assert publish(DIGEST, code=CODE, sha256=DIGEST, more=b"more").code() == CODE
    assert claim().code() == claim(OTHER).code() == CODE
    spared = claim(OTHER, DIGEST)
    assert (spared.code(), spared.part("sha256"), spared.part("more")) == (b"", DIGEST, b"more")
    assert spared.facts() == claim().facts()


def test_an_artifact_without_a_digest_comes_whole():
    publish(code=CODE)
    assert claim(DIGEST).code() == CODE


def test_a_source_has_no_copies():
    with pytest.raises(Exception, match="only a recipe's artifact"):
        _native.source_request(b"k.cu", "").add_copy(DIGEST)
