"""Building and installing the collection from the work tree, and running tools from the Makefile's virtualenvs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


def build_environment(venv_name: str, **variables: object) -> dict[str, str]:
    """Return the process environment with `variables` added and a virtualenv first on PATH.

    The virtualenv is the one built from environments/`venv_name`.txt, or the current one if `venv_name` is empty.
    """
    venv = REPOSITORY / ".cache/venvs" / venv_name if venv_name else Path(sys.prefix)
    assert not venv_name or (venv / ".ready").exists(), f"Run `make .cache/venvs/{venv_name}/.ready`."
    overrides = {key: str(value) for key, value in variables.items()}
    return {**os.environ, "PATH": f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}", **overrides}


def run_command(*command: object, cwd: Path, env: dict[str, str] | None = None) -> str:
    """Run `command`, assert that it succeeds, and return its standard output and standard error."""
    completed = subprocess.run(
        [str(argument) for argument in command],
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert completed.returncode == 0, completed.stdout
    return completed.stdout


def list_source_files() -> list[str]:
    """Return the relative paths of the files that a commit of the work tree would contain."""
    # Under sudo another user owns the clone, and git refuses it without safe.directory.
    git = ("git", "-c", f"safe.directory={REPOSITORY}")
    names = run_command(*git, "ls-files", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY).splitlines()
    return [name for name in names if (REPOSITORY / name).exists()]


def build_tarball(output_directory: Path) -> Path:
    """Build the collection's tarball in `output_directory` and return its path."""
    ansible_galaxy = (sys.executable, "-m", "ansible", "galaxy")
    run_command(*ansible_galaxy, "collection", "build", "--output-path", output_directory, cwd=REPOSITORY)
    (tarball,) = output_directory.glob("*.tar.gz")
    return tarball


def build_repository(output_directory: Path) -> str:
    """Commit the work tree, uncommitted changes included, to a new repository in `output_directory`. Return its URL."""
    for name in list_source_files():
        (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, output_directory / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    for command in (("init",), ("add", "."), ("commit", "--message=The work tree")):
        run_command(*git, *command, cwd=output_directory)
    return f"git+{output_directory.as_uri()}"


def install_collection(source: object, collections_path: Path, venv_name: str = "") -> dict[str, str]:
    """Install `source` into `collections_path`, and return a process environment that finds only that copy."""
    env = build_environment(venv_name, ANSIBLE_COLLECTIONS_PATH=collections_path)
    run_command("ansible-galaxy", "collection", "install", "--offline", source, cwd=collections_path.parent, env=env)
    return env
