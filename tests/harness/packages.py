"""Python environments, and the sdists that are installed into them."""

import subprocess
import tarfile
from pathlib import Path


def import_path(python):
    code = "import sys; print(*sys.path[1:], sep='\\n')"
    return map(Path, subprocess.check_output([python, "-c", code], text=True).splitlines())


def new_environment(folder, python, *more):
    """The Python of a virtual environment that has links to the packages of `python`.

    Those in the folders of `more` take precedence.
    """
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    for source in [*more, *(path for path in import_path(python) if "-packages" in path.name)]:
        for entry in source.iterdir():
            if not (packages / entry.name).exists():
                (packages / entry.name).symlink_to(entry)
    return folder / "bin/python"


def pack_sdist(project):
    """Puts it beside the project's folder, whose name is NAME-VERSION."""
    path = project.with_name(f"{project.name}.tar.gz")
    with tarfile.open(path, "w:gz") as archive:
        archive.add(project, project.name)
    return path
