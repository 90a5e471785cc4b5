"""Queries on the JSON report of a finished playbook run."""


def get_node_reports(result):
    """Return the report's node entries by inventory host name."""
    return {node["host"]: node for node in result.report["nodes"]}


def get_outcomes(result):
    """Return the outcome of each host that is in a wave. It is empty for a host whose update never started."""
    return {host: node["outcome"] for host, node in get_node_reports(result).items() if node["wave"]}


def get_problems(result, code):
    """Return the reported problems that have `code`."""
    return [problem for problem in result.report["problems"] if problem["code"] == code]


def get_errors(result):
    """Return the (host, code) pair of each reported problem whose severity is `error`."""
    return {
        (problem["host"], problem["code"]) for problem in result.report["problems"] if problem["severity"] == "error"
    }
