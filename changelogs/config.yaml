---
title: headroom.kubelet
changes_file: changelog.yaml
changes_format: combined
notesdir: fragments
keep_fragments: false
mention_ancestor: true
new_plugins_after_name: removed_features
prelude_section_name: release_summary
prelude_section_title: Release Summary
sanitize_changelog: true
changelog_nice_yaml: true
use_fqcn: true
output:
  - file: CHANGELOG.rst
    format: rst
sections:
  - [major_changes, Major Changes]
  - [minor_changes, Minor Changes]
  - [breaking_changes, Breaking Changes]
  - [deprecated_features, Deprecated Features]
  - [removed_features, Removed Features]
  - [security_fixes, Security Fixes]
  - [bugfixes, Bugfixes]
  - [known_issues, Known Issues]
