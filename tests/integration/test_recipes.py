"""Recipe files, as users save them."""

import pytest
from harness import write
from harness.manual import read_page
from kerncache import Error
from kerncache._compat import recipe

CLEAN = "[recipe]\nsources = a.cpp 'mes noyaux é/*.cu'\ncxx_flags = -O3 -DSHARE=50%\n"


@pytest.fixture
def read(tmp_path):
    for name in ("a.cpp", "mes noyaux é/y.cu", "mes noyaux é/x.cu"):
        write(tmp_path / "[1]" / name, "")
    return lambda text: recipe.read("fast", str(write(tmp_path / "[1]/fast.ini", text)))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("recipe", " Recipe ").replace("sources =", "SOURCES:"),
        CLEAN.replace(" 'mes", "\n    'mes"),
        "# ours\n\n" + CLEAN.replace("\n", "  ; why\n"),
        CLEAN.replace("a.cpp", "a.cpp ./a.cpp"),
        CLEAN.replace(" -D", "\N{NO-BREAK SPACE}-D"),
    ],
)
def test_forms_of_one_recipe(read, tmp_path, text):
    names = "a.cpp", "mes noyaux é/x.cu", "mes noyaux é/y.cu"
    sources = [str(tmp_path / "[1]" / name) for name in names]
    assert read(text) == ("fast", sources, [], ["-O3", "-DSHARE=50%"], [], [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "one section"),
        ("sources = a.cpp", "no section headers"),
        ("[recipe]\n", "names no sources"),
        (CLEAN + "cflags = -g", "unknown key cflags"),
        (CLEAN + "sources = a.cpp", "already exists"),
        (CLEAN + "package = absent_package", "absent_package is not an installed"),
        (CLEAN + "include = 'open", "No closing quotation"),
        (CLEAN.replace("a.cpp", "b.cpp"), "nothing matches b.cpp"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_faulty_recipe_names_its_file_and_the_cause(read, text, cause):
    with pytest.raises(Error, match=rf"(?s)^recipe .*fast\.ini: .*{cause}"):
        read(text)


def test_two_stars_go_to_any_depth(read, tmp_path):
    names = "csrc/a.cu", "csrc/b/b.cu", "csrc/b/c/d/e.cu"
    sources = [str(write(tmp_path / "[1]" / name, "")) for name in names]
    assert read("[recipe]\nsources = csrc/**/*.cu").sources == sources


def test_the_example_of_the_manual(read, tmp_path, monkeypatch):
    for name in ("__init__.py", "csrc/bindings.cpp", "csrc/a.cu", "csrc/include/a.h"):
        write(tmp_path / "mylab" / name, "")
    monkeypatch.syspath_prepend(tmp_path)
    found = read(read_page("frameworks.md").split("```ini")[1].split("```")[0])
    assert found.sources == [f"{tmp_path}/mylab/csrc/{name}" for name in ("bindings.cpp", "a.cu")]
    assert (found.include, found.link_flags) == ([f"{tmp_path}/mylab/csrc/include"], ["-lcublas"])
