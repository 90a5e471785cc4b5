"""The Kubernetes binaries and Python 3.8, from conda-forge."""

import asyncio
import os
import shutil
from pathlib import Path

from .cache import CachedArtifact
from .layout import DEFAULT_MINOR, KUBELET_MINORS

KUBERNETES_VERSION = f"{DEFAULT_MINOR}.3"
CONTROL_PLANE_PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
ENVIRONMENTS = {
    **{minor: [f"kubernetes-node {minor}.*"] for minor in KUBELET_MINORS},
    DEFAULT_MINOR: [f"kubernetes-{component} =={KUBERNETES_VERSION}" for component in ("node", "server", "client")],
    "python3.8": ["python 3.8.*"],
}


async def _install_environments(work_directory: Path) -> None:
    # Imported lazily: rattler is slow to load, and only a build needs it.
    import rattler

    gateway = rattler.Gateway(cache_dir=work_directory / "index")

    async def install_environment(name: str, specs: list[str]) -> None:
        records = await rattler.solve(
            ["conda-forge"], specs, gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(
            records, work_directory / name, cache_dir=work_directory / "packages", show_progress=False
        )

    await asyncio.gather(*(install_environment(name, specs) for name, specs in ENVIRONMENTS.items()))


def _build_tools(output_directory: Path) -> None:
    work_directory = output_directory / "work"
    asyncio.run(_install_environments(work_directory))
    for minor in KUBELET_MINORS:
        minor_directory = output_directory / "kubernetes" / minor
        minor_directory.mkdir(parents=True)
        extra_programs = ("kubectl", *CONTROL_PLANE_PROGRAMS) if minor == DEFAULT_MINOR else ()
        for program in ("kubelet", "kubeadm", *extra_programs):
            os.link(work_directory / minor / "bin" / program, minor_directory / program)
    (work_directory / "python3.8").rename(output_directory / "python3.8")
    shutil.rmtree(work_directory)


TOOLS_ARTIFACT = CachedArtifact(
    "tools", f"Kubernetes {', '.join(KUBELET_MINORS)} and Python 3.8 from conda-forge", (ENVIRONMENTS,), _build_tools
)
