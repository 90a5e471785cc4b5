"""The cache of build artifacts, keyed by a digest of their inputs."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .layout import CACHE_DIRECTORY
from .process import LabError, log_progress


@dataclass(frozen=True)
class CachedArtifact:
    """A cache directory that `populate` fills, and that is rebuilt when `inputs` change."""

    name: str
    summary: str
    inputs: tuple[object, ...]
    populate: Callable[[Path], None]

    @property
    def key(self) -> str:
        return hashlib.sha256(repr(self.inputs).encode()).hexdigest()[:12]

    @property
    def directory(self) -> Path:
        return CACHE_DIRECTORY / f"{self.name}-{self.key}"

    def require_directory(self) -> Path:
        """Return the artifact's directory. Raise `LabError` if it is not built."""
        if not self.directory.exists():
            raise LabError(f"The cached artifact {self.directory} is missing. Run `python -m tests.lab.harness build`.")
        return self.directory

    def build(self) -> None:
        """Build the artifact unless it is cached. It is renamed into place, so a killed build leaves no partial one."""
        if self.directory.exists():
            return
        log_progress(f"building {self.directory}: {self.summary}")
        staging_directory = CACHE_DIRECTORY / f"{self.name}.partial"
        if staging_directory.exists():
            shutil.rmtree(staging_directory)
        staging_directory.mkdir()
        self.populate(staging_directory)
        staging_directory.rename(self.directory)


def read_directory_files(directory: Path) -> list[tuple[str, bytes]]:
    """Return the relative path and content of each file below `directory`, in the same order in every clone."""
    return [
        (str(path.relative_to(directory)), path.read_bytes()) for path in sorted(directory.rglob("*")) if path.is_file()
    ]
