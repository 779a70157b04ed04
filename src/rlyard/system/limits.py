"""Size limits for users' files, so that an oversized file is rejected before it fills memory."""

from __future__ import annotations

import zipfile

from rlyard.system.errors import UserError

GIB = 1 << 30
MAX_LOG_BYTES = 8 * GIB  # For one file of logs, decompressed.
MAX_TABLE_BYTES = GIB  # For a meter export or a workbook, decompressed.
MAX_LINE_BYTES = GIB  # For one line of JSON. RLlib writes files of 64 MB.
MAX_DEPTH = 32  # How deeply containers may be nested.
MAX_MEMBERS = 100_000  # How many files a zip may hold.


def check_size(size: float, limit: int, what: object) -> None:
    if size > limit:
        raise UserError(
            f"{what} comes to over {limit / GIB:g} GiB, which is the limit. Split it into files."
        )


def check_archive(archive: zipfile.ZipFile, limit: int, what: object) -> None:
    """Check a zip's file count and declared sizes. zipfile never reads past a declared size."""
    members = archive.infolist()
    if len(members) > MAX_MEMBERS:
        raise UserError(f"{what} holds over {MAX_MEMBERS:,} files, which is the limit.")
    check_size(sum(member.file_size for member in members), limit, f"{what}, unzipped,")
