format_version: 1
skip: the task has no batteries
facts:
  folder: hourly_rule
  seeded: false
  has_levels: true
