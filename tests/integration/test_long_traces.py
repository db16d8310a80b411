"""A trace of thousands of paths, which the client stamps on several threads."""

from harness import write
from harness.system import let_settle
from kerncache import _native

COUNT = 3000


def test_a_change_is_seen_in_every_part_of_it(daemon, work):
    paths = [work / f"{number // 100}/{number}" for number in range(COUNT)]
    for path in paths[::2]:
        write(path, "1")

    def claim():
        request = _native.recipe_request(b"long", "")
        request.add_folder("source", bytes(work))
        return request.claim()

    lease = claim()
    for path in paths:
        lease.note(bytes(path))
    lease.add_part("code", b"code")
    lease.publish("")
    let_settle(paths[-2])

    edges = [COUNT * part // parts for parts in (2, 3, 4) for part in range(1, parts)]
    indexes = {0, COUNT - 1, *edges, *(edge - 1 for edge in edges)}
    # Absent files come first, as removing one again leaves the receipt good.
    for index in sorted(indexes, key=lambda index: index % 2, reverse=True):
        assert isinstance(claim(), _native.Result)
        write(paths[index], "2")
        assert isinstance(claim(), _native.Lease), index
        if index % 2:
            paths[index].unlink()
        else:
            write(paths[index], "1")
