# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later


DOCUMENTATION = r"""
name: _waves
short_description: A private lookup of the current run's waves
description:
  - A play's C(hosts) and C(serial) can't come from a task's result, so they are looked up.
  - It may change in any release.
author: The headroom.kubelet maintainers
options:
  _terms:
    description:
      - V(hosts), V(batch_sizes) or V(canary_host).
      - V(all_unless_started) is a host pattern that matches only if no run has started.
      - V(wave_numbers) lists the waves that this host includes in a play without C(serial).
    required: true
"""

RETURN = r"""
_list:
  description: A host pattern, a host, or numbers.
  type: list
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils._run import run_state


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **kwargs: object) -> list[Any]:
        if terms == ["wave_numbers"]:
            host, run = variables["inventory_hostname"], run_state.APPROVED_RUN.find()
            # Includes run in the order of their first occurrence, so the first host lists every wave.
            if run and host == variables["ansible_play_batch"][0]:
                return list(range(1, run.wave_count + 1))
            return list(filter(None, [run_state.WAVE_NUMBERS.find(host)]))
        if terms == ["all_unless_started"]:
            return ["!all" if run_state.RUN_INFO.find() else "all,localhost"]
        if terms == ["canary_host"]:
            return [run_state.CANARY_HOST.find() or variables["inventory_hostname"]]
        waves = run_state.WAVE_ORDER.find() or ()
        # Ansible processes both values again for every wave, so one pattern and a short list are the fastest.
        if terms == ["hosts"]:
            return [",".join(host for wave in waves for host in wave.hosts) or "!all"]
        # Ansible repeats the last size. An empty `serial` would mean all hosts at once.
        batch_sizes = [len(wave.hosts) for wave in waves] or [1]
        while batch_sizes[-2:-1] == batch_sizes[-1:]:
            batch_sizes.pop()
        return batch_sizes
