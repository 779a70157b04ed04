"""Planning with a run cache that many nights have filled."""

from recorded_runs import small_workspace, write

from rlyard.pipeline.dvc.hashes import md5_of
from rlyard.pipeline.loaded import revisions
from rlyard.pipeline.loaded.record import Loaded
from rlyard.pipeline.paths import SETTINGS

ENTRY = """cmd: python stages/prepare.py
deps:
- path: data/_settings/site/prepare.yaml
  hash: md5
  md5: {settings}
  size: 1
- path: inputs
  hash: md5
  md5: {data}.dir
  size: 1
  nfiles: 1
outs:
- path: results/_loaded/site/prepare.json
  hash: md5
  md5: {record}
  size: 1
"""


def settings_md5(revision):
    return md5_of(f"settings {revision}".encode())


def add_result(root, night, record):
    record.write(root / "record.json")
    md5, data = md5_of((root / "record.json").read_bytes()), md5_of(f"rows {night}".encode())
    entry = ENTRY.format(settings=settings_md5(0), data=data, record=md5)
    stored = {f"files/md5/{md5[:2]}/{md5[2:]}": (root / "record.json").read_text()}
    write(root / ".dvc/cache", stored | {f"runs/{data[:2]}/{data}/{data}": entry})


def test_one_result_is_parsed_for_all_nights_but_an_outdated_one_is_found(tmp_path, monkeypatch):
    def revision():
        known = revisions.KnownResults(root)
        return known.revision_for(SETTINGS / "site/prepare.yaml", settings_md5)

    root, parsed, read = small_workspace(tmp_path), [], revisions._read_run_cache_entry
    monkeypatch.setattr(revisions, "_read_run_cache_entry", lambda f: parsed.append(f) or read(f))
    for night in range(30):
        add_result(root, night, Loaded())
    assert revision() == 0 and len(parsed) == 1
    add_result(root, 30, Loaded(files={"helper.py": md5_of(b"It is gone.")}))
    assert revision() == 1
