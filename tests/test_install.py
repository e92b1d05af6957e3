"""Installed elsewhere, from a wheel and from git, with no extras."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.events import FILMS, screen, utterance
from tests.support.servers import installed

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def wheel(folder):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """Of a fresh repository, so that work which is not yet committed is tested too."""
    if not installed("git"):
        pytest.skip("needs git: apt-get install git")
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "tests"))
    shutil.copy(ROOT / ".gitignore", folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "--quiet"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Copy"]):
        run(*git, *arguments)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_predicts_and_serves_without_torch(source, environment, deployment, tmp_path):
    pip = [environment / "python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    run(*pip, "uninstall", "--yes", "deixis")
    run(
        *pip,
        "install",
        "--no-compile",
        "--constraint",
        ROOT / "deploy/requirements.lock",
        source(tmp_path / "source"),
    )
    packages = {line.split("==")[0] for line in run(*pip[:3], "freeze").splitlines()}
    assert "onnxruntime" in packages
    assert not packages & {"torch", "gensim", "confluent-kafka", "fakeredis"}

    example = json.dumps({"text": "play the second one", "screen": FILMS, "intent": "play"})
    assert (
        json.loads(run(environment / "deixis", "predict", "-", input=example, cwd=tmp_path))["referent"]["id"]
        == "m2"
    )
    train = [environment / "deixis", "train", "--train", "-", "--out", tmp_path / "model"]
    assert (
        "[train]" in subprocess.run(train, input=example, capture_output=True, text=True, cwd=tmp_path).stderr
    )

    deployment.create_topics()
    deployment.start(python=environment / "python")
    deployment.send([screen("s", 0)], **{"compression.type": "zstd"})
    assert deployment.ask(utterance("u", 1))["intent"] == "PlayAction<Movie>"
