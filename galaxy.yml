---
namespace: headroom
name: kubelet
version: 0.2.0
readme: README.md
authors:
  - The headroom.kubelet maintainers
description: Size kubelet reservations, roll them out across a fleet, and prove the result.
license:
  - GPL-3.0-or-later
tags:
  - infrastructure
  - kubernetes
  - linux
repository: https://example.org/headroom/kubelet
build_ignore:
  - .*
  - "*/.*"
  - "*.tar.gz"
  - "*__pycache__"
  - "*headroom-reports"
  - Makefile
  - changelogs/config.yaml
  - changelogs/fragments
  - extensions
  - pyproject.toml
  - requirements-dev.txt
  - tests
