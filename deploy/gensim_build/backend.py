"""Builds gensim from its source release, as pip's build back end for this folder.

The C in that release is too old for Python 3.14, so it is generated again. The release has no Cython source
for the Levenshtein index, which deixis does not use, so that is left out.
"""

import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    with TemporaryDirectory() as folder:
        source = _download(Path(folder))
        for cython in source.rglob("*.pyx"):
            for suffix in (".c", ".cpp"):
                cython.with_suffix(suffix).unlink(missing_ok=True)
        _drop_lines(source / "setup.py", "fastss")
        _drop_lines(source / "gensim/similarities/__init__.py", "levenshtein")
        _pip("wheel", "--wheel-dir", wheel_directory, source)
    return next(Path(wheel_directory).glob("gensim-*.whl")).name


def _download(folder: Path) -> Path:
    _pip("download", "--dest", folder, "--requirement", Path(__file__).with_name("source.txt"))
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder)
    return next(folder.glob("gensim-*/"))


def _drop_lines(path: Path, word: str) -> None:
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(line for line in lines if word.encode() not in line))


def _pip(command: str, *arguments: str | Path) -> None:
    options = "--no-deps", "--no-build-isolation", "--disable-pip-version-check"
    subprocess.run([sys.executable, "-m", "pip", command, *options, *arguments], check=True)
