---  # noqa: meta-runtime[unsupported-version]
# The list of supported versions in ansible-lint 26.11 ends at 2.19.
requires_ansible: ">=2.22.0"
