"""Each way in which a cache goes stale, once and by name. test_freshness_property.py mixes them."""

import os
import re
import subprocess

import pytest
from harness import ARCH, write
from harness.kernels import kernel, mark_of, marked
from harness.library import Failure
from harness.nvrtc import Nvrtc
from harness.system import let_settle, overwrite
from harness.wire import MSG, TAG, Client, field, source_spec, values

pytestmark = pytest.mark.usefixtures("common_daemon")


def define(path, mark):
    return write(path, f'#define MARK "{mark}"\n')


@pytest.mark.slow
def test_remembered_stamps_hide_no_change(use_daemon, library, work):
    def shadow(folder):
        define(folder / "a.h", "new")

    def edit(folder):
        overwrite(folder / "inc/a.h", '#define MARK "new"\n')

    def swap_folder(folder):
        (folder / "inc").unlink()
        (folder / "inc").symlink_to("newer")

    def swap_file(folder):
        os.replace(folder / "newer/a.h", folder / "inc/a.h")

    def served(folder):
        source = marked("MARK", "a.h") + f"// {folder.name}"
        return mark_of(library.compile(folder / "k.cu", source, [f"-I{folder}/inc"]).code)

    daemon = use_daemon()
    changes = {work / change.__name__: change for change in (shadow, edit, swap_folder, swap_file)}
    for folder in changes:
        for name, mark in (("older", "old"), ("newer", "new")):
            os.utime(define(folder / name / "a.h", mark), (1, 1))
        (folder / "inc").symlink_to("older")
    let_settle(*work.glob("*/*/a.h"))
    assert {served(folder) for folder in changes} == {"old"}
    daemon.restart()
    for folder, change in changes.items():
        assert [served(folder), served(folder)] == ["old", "old"]
        change(folder)
        assert served(folder) == "new", folder.name
    let_settle(*work.glob("*/*/a.h"), *work.glob("*/a.h"))
    assert {served(folder) for folder in changes} == {"new"}


def test_a_settled_file_is_sent_once_also_across_a_restart(start_daemon):
    def questions():
        with Client(daemon, files={"a.h": ""}) as client:
            assert client.ask(MSG.LOOKUP, source_spec(kernel(1, "a.h")))[0] == MSG.RESULT
            return [kind for kind, _ in client.questions]

    daemon = start_daemon()
    assert questions() == [MSG.READ]
    daemon.restart()
    assert questions() == [MSG.STAT]


def test_a_checksum_stands_for_an_answer_only_if_it_is_that_of_the_proof(start_daemon):
    def questions_after(checksum):
        with Client(daemon, files=files) as client:
            client.send(MSG.LOOKUP, spec)
            kind, body = client.receive()
            assert (kind, values(body, TAG.CHECKSUM)) == (MSG.STAT, [b""])
            assert client.ask(MSG.FILES, field(TAG.CHECKSUM, checksum))[0] == MSG.RESULT
            return [kind for kind, _ in client.questions]

    files = {"a.h": '#include "b.h"\n', "b.h": ""}
    daemon, spec = start_daemon(), source_spec(kernel(1, "a.h"))
    with Client(daemon, files=files) as client:
        assert client.ask(MSG.LOOKUP, spec)[0] == MSG.RESULT
    released = 0x971D423AE3B2BCC0  # of that client's stamps; part of the format
    assert questions_after(released) == []
    assert questions_after(released ^ 1) == [MSG.STAT]


def test_edits_in_quick_succession_are_all_seen(library, work):
    header = define(work / "a.h", 0)
    for mark in [0, 1] * 100:
        overwrite(header, f'#define MARK "{mark}"\n')
        assert mark_of(library.compile(work / "quick.cu", marked("MARK", "a.h")).code) == str(mark)


def test_has_include_and_deletion(library, work):
    def served():
        source = (
            '#if __has_include("a.h")\n#define MARK "there"\n#else\n#define MARK "not"\n#endif\n'
        )
        result = library.compile(work / "k.cu", source + marked("MARK"))
        return mark_of(result.code), result.outcome

    assert served() == ("not", "compiled")
    write(work / "a.h", "")
    assert served() == ("there", "compiled")
    assert library.compile(work / "k.cu", kernel(1, "a.h")).code
    (work / "a.h").unlink()
    assert served() == ("not", "hit")
    with pytest.raises(Failure, match=r"EBUILD.*a\.h"):
        library.compile(work / "k.cu", kernel(1, "a.h"))


def test_the_order_of_options_counts(library, work):
    source = '#ifndef MARK\n#define MARK "unset"\n#endif\n' + marked("MARK")
    path = write(work / "k.cu", source)
    orders = [['-DMARK="set"', "-UMARK"], ["-UMARK", '-DMARK="set"']]
    results = [library.compile(path, None, options) for options in orders]
    assert [result.code for result in results] == [Nvrtc().compile(path, order) for order in orders]
    assert results[0].key != results[1].key


def test_neither_place_nor_time_nor_environment_reaches_the_code(start_daemon, work):
    source = "namespace { __device__ int hidden; }\n" + marked(
        "__FILE__ __DATE__ __TIME__ MARK", "a.h"
    )
    for name in ("here", "far away"):
        write(work / name / "inc/a.h", '#define MARK " " __FILE__\n')
        os.utime(work / name / "inc/a.h", (len(name) * 99999,) * 2)
        daemon = start_daemon(env={"TZ": f"UTC{len(name)}", "NV_NVVM_VERSION": len(name)})
        path = write(work / name / "k.cu", source + "__global__ void use() { hidden++; }")
        daemon.compile(path, "-o", work / f"{name}.cubin", "--", "-Iinc", cwd=work / name)
    code = (work / "here.cubin").read_bytes()
    assert code == (work / "far away.cubin").read_bytes()
    assert mark_of(code).startswith("/kerncache/source/k.cu")


def test_the_base_name_counts(library, work):
    for name in ("one.cu", "two.cu"):
        assert mark_of(library.compile(work / name, marked("__FILE__")).code).endswith(name)


@pytest.mark.parametrize("option", ["-lineinfo", "--generate-line-info", "-G"])
def test_line_info_holds_the_real_paths(library, work, option):
    for folder in (work / "one", work / "two"):
        result = library.compile(folder / "k.cu", kernel(), [option])
        assert result.outcome == "compiled" and os.fsencode(folder) in result.code


@pytest.mark.slow
def test_an_image_mounted_in_anothers_place_is_not_taken_for_it(programs, work):
    """Both give their header the same device, inode, size and times, as reproducible images do."""
    if [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] < [6, 8]:
        pytest.skip("needs Linux 6.8, which never uses a mount's id twice")
    header, old = define(work / "content/a.h", "old image"), work / "old.img"
    subprocess.run(["/sbin/mke2fs", "-qd", header.parent, old, "1M"], check=True)
    write(work / "new.img", old.read_bytes().replace(b"old image", b"new image"))
    write(work / "k.cu", marked("MARK", "mounted/a.h"))
    let_settle(header)
    script = f"""
        mkdir mounted
        for image in old new; do
            mount -o loop,ro $image.img mounted || exit 77
            kerncache compile k.cu --arch {ARCH} -o $image.cubin
            umount mounted
        done
    """
    if programs.run_with_own_mounts(script, cwd=work, status=None).returncode == 77:
        pytest.skip("needs loop devices")
    assert mark_of((work / "new.cubin").read_bytes()) == "new image"
