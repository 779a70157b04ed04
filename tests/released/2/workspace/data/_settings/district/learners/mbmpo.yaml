format_version: 1
skip: enabled is false
facts:
  folder: mbmpo
  seeded: true
