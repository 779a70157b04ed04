format_version: 1
skip: the task has no oracle
