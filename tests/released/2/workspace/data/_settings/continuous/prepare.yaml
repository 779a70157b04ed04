format_version: 1
params:
  gymnasium:
    environments:
      continuous: plants:Tank
    episodes:
      train: 2
      validation: 2
      test: 2
    time_limit: 10000
facts:
  kind: gymnasium
code:
  src/rlyard/data/episodes.py: 5b522feef3aa048d2d8f2b7ef050f6f5
  src/rlyard/data/logs/config.py: f5ad8b51ba2dbbeb0a3bd152e393e194
  src/rlyard/data/logs/csv_columns.py: 15e267c30d8c24b8196981f9c4e7fbaa
  src/rlyard/data/logs/fitting.py: 722f94f325776e5659534a56d4611075
  src/rlyard/data/logs/flat_files.py: 80713cd6273c1e15d1be829d70e878f7
  src/rlyard/data/logs/hdf5.py: dc77333a6b8d31d9c48af509dcdc1552
  src/rlyard/data/logs/importing.py: 28498afff12a837b353960722bffd0dc
  src/rlyard/data/logs/pickles.py: f9dbb6144ce9865053bb5874d6d0d89d
  src/rlyard/data/logs/steps.py: 31ad2311d7f263e7c08e319bc4d88af5
  src/rlyard/data/logs/task_logs.py: 496e527bbf34bb95b2b2a842d123f1bf
  src/rlyard/data/remote.py: ea5b87fc04f9d162a667ead06dc7702e
  src/rlyard/data/rllib_json.py: ed2fe88f33170498c273267c6fdbadf0
  src/rlyard/data/safe_pickle.py: 35e57504ef9859afbe7ad28125d7309b
  src/rlyard/data/storage.py: fb8549e2a45d74cef6ab5990a719df4e
  src/rlyard/system/cells.py: fe9423f36fe4cbce0ff248bc0a38c4f6
  src/rlyard/system/cores.py: 40a618aff566b8f65a72643c41c47ca2
  src/rlyard/system/csv_rows.py: 02c98cf5651048ad3fdb3b955cd7c54d
  src/rlyard/system/csv_writing.py: 4ab8d26df0444d82bd268cf4cc4c17d6
  src/rlyard/system/durations.py: 8868effebde3ab711bf61554cedcd739
  src/rlyard/system/errors.py: 79b0c7996455959db1cc9302e487bb84
  src/rlyard/system/files.py: 5a0c70f7ac154a7b86f294ff351ec7a8
  src/rlyard/system/limits.py: dce3234859db3aabc221f803aa87058e
  src/rlyard/system/locations.py: 0f007f83355527bae494be49a59fab0d
  src/rlyard/system/plugins.py: f122c7623a5557c3ef81eb648a147947
  src/rlyard/system/seeding.py: be1243585730143b0528d59d68568181
  src/rlyard/system/settings.py: 6d92bcc36008fa622ad9bd8655368232
  src/rlyard/system/tables.py: 8e8f2a5aa1955e382203faf2eeb079fb
  src/rlyard/system/timestamps.py: 4645b010ed7c680c7bf65656c39f69ba
  src/rlyard/system/totals.py: 736bf70b1d4e30d17bd09ff087e4736e
  src/rlyard/system/workbooks.py: 34802a34f77bf40b53bcfbc0cae2cc26
  src/rlyard/tasks/contract.py: 85d9dce401c9fab71a915d474cfca46d
  src/rlyard/tasks/features/definition.py: ac69d43b33212c4b4545a485bc653a14
  src/rlyard/tasks/formulas.py: 81f6b5a264ac282d3725cc2d9cb51ae1
  src/rlyard/tasks/gymnasium/__init__.py: 805932c9ed9853e43b36e9766ffcebad
  src/rlyard/tasks/gymnasium/config.py: c67af68e5ce05197c68545eae9d1c2f8
  src/rlyard/tasks/gymnasium/env.py: 4fba0a4a50df07eac87fdd3e7ca63629
  src/rlyard/tasks/gymnasium/spaces.py: c117e6e3c7ee5f69a4b8bb5a04ccb7cd
  src/rlyard/tasks/gymnasium/task.py: 853e0830fb14355984099db151d48948
  src/rlyard/tasks/gymnasium/workers.py: e49558ddbd0c8b9e6ae0fa18937cf076
  src/rlyard/tasks/gymnasium/wrappers.py: fd18cdf88073dc821505d14780aab019
  src/rlyard/tasks/interface.py: c90fea49645948db97da9f7b3ab4fe34
  src/rlyard/tasks/loading.py: 034f99ef5da49c0695f623f9895a85cb
  src/rlyard/tasks/logs/config.py: 0f1588bf74d26f53dc3d2442d2f8c307
  src/rlyard/tasks/rollout.py: 5fe9617c2a1329cc38df4226a0dbcb3d
