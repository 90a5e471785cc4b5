#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _step
short_description: One private step of the kubelet_reservation role
description:
  - The role's task files sequence these steps. They may change in any release.
author: The headroom.kubelet maintainers
options:
  step:
    description: The step's name.
    type: str
    required: true
  playbook:
    description: For V(begin_run), the kind of run.
    type: str
  api_host:
    description: For V(begin_run), the host through which the API is reached.
    type: str
  error:
    description: For V(record_hook_failure), the error of the user's tasks.
    type: str
"""

EXAMPLES = ""
