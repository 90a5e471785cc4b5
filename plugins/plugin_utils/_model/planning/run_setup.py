"""The decisions that a run makes from its observations alone, before it reads the cluster."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from ..inputs.options import RunOptions, merge_run_options
from ..primitives.problem import PREFIX, Problem, ProblemError
from ..primitives.problem_codes import ProblemCode
from .observation import Observation
from .report import Playbook, Report


def build_missing_observation(host: str) -> Observation:
    """Return the observation of a host that left the play before the role could read it."""
    return Observation(host, read_error="The host failed or became unreachable earlier in the play.", unreachable=True)


def build_initial_report(playbook: Playbook, started: datetime, observations: Collection[Observation]) -> Report:
    """Return a report that holds only the problems with the hosts' variables.

    A host that is known to have no kubelet is skipped, so its problems count only if its run options are invalid.
    """
    problems = tuple(
        replace(problem, host=observation.host)
        for observation in observations
        if observation.read_error or observation.has_kubelet or not observation.run_options
        for problem in observation.problems
    )
    timestamp = started.isoformat(timespec="seconds")
    return Report(
        playbook, applied=False, started=timestamp, finished=timestamp, cluster="", nodes=(), problems=problems
    )


def build_failed_report(report: Report, observations: Collection[Observation], error: ProblemError) -> Report:
    """Return the initial `report` with the unreachable hosts and the `error` that prevented planning."""
    unreachable = (
        Problem(ProblemCode.UNREACHABLE, observation.read_error, host=observation.host)
        for observation in observations
        if observation.unreachable
    )
    return replace(report, problems=(*report.problems, *unreachable, *error.problems))


def select_run_options(observations: Collection[Observation]) -> RunOptions:
    """Return the run options that all hosts with a kubelet share, or that all hosts share if none has a kubelet.

    Raises ProblemError if those hosts disagree. If none of them has valid run options, the error holds no problem,
    because the initial report already lists the causes.
    """
    relevant = [observation for observation in observations if observation.has_kubelet] or observations
    options = {observation.host: observation.run_options for observation in relevant if observation.run_options}
    if not options:
        raise ProblemError()
    return merge_run_options(options, {observation.host: observation.run_values for observation in relevant})


def select_report_directory(observations: Collection[Observation], options: RunOptions | None) -> str:
    """Return the value of `report_dir`, which is empty for the default directory.

    `options` is None if `select_run_options` failed. The first host's unparsed value is used then, so that the
    report of the failure goes where the user expects it.
    """
    if options:
        return options.report_dir
    values = (observation.run_values["report_dir"] for observation in observations if observation.run_values)
    return str(next(values, None) or "")


def check_api_host(options: RunOptions, *, has_relay: bool) -> list[Problem]:
    """Return a problem if `api_host` is set but the play's first host, which starts the relay, did not have it."""
    if not options.api_host or has_relay:
        return []
    message = f"{PREFIX}api_host applies to the whole run, but it is not set for the play's first host."
    return [Problem(ProblemCode.HOSTS_DISAGREE, message, "Set it in group_vars/all, or with -e.")]
