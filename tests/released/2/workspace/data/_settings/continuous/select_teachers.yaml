format_version: 1
facts:
  levels: {}
code:
  src/rlyard/system/errors.py: 79b0c7996455959db1cc9302e487bb84
  src/rlyard/system/files.py: 5a0c70f7ac154a7b86f294ff351ec7a8
