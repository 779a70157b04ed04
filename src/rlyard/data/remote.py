"""Resolving users' paths, globs and remote addresses to local files."""

from __future__ import annotations

import glob
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from rlyard.system.errors import UserError
from rlyard.system.limits import MAX_LOG_BYTES, check_size

PathLike = str | os.PathLike[str]
_NO_METADATA = "AWS_EC2_METADATA_DISABLED"


def is_remote(path: PathLike) -> bool:
    return "://" in str(path)


def local_matches(given: PathLike) -> list[Path]:
    path = os.path.expanduser(given)  # noqa: PTH111 - os.path raises on no name, however odd
    matches = [path] if os.path.exists(path) else glob.glob(path, recursive=True)  # noqa: PTH110, PTH207
    found = sorted(map(Path, matches))
    if not found:
        raise UserError(f"{given}: found no file there.")
    return found


@contextmanager
def fetched(paths: PathLike | Sequence[PathLike]) -> Iterator[list[Path]]:
    """Yield the files and folders that `paths` match. Remote ones are temporary local copies."""
    found, addresses = [], {}
    with ExitStack() as stack:
        for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
            if not is_remote(given):
                found += local_matches(given)
                continue
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rlyard-")))
            with _listed(str(given)) as (system, matches):
                for number, (match, files) in enumerate(matches.items()):
                    copy = folder / f"{number:06}" / Path(match).name
                    for file, details in files.items():
                        check_size(details.get("size") or 0, MAX_LOG_BYTES, file)
                        inside = Path(file).relative_to(match)
                        if ".." not in inside.parts:
                            (copy / inside).parent.mkdir(parents=True, exist_ok=True)
                            system.get_file(file, str(copy / inside))
                    found.append(copy)
                    addresses[str(copy)] = system.unstrip_protocol(match)
        try:
            yield found
        except UserError as error:
            message = str(error)
            for local, address in addresses.items():
                message = message.replace(local, address)
            raise UserError(message) from None


def versions(address: str) -> dict[str, str]:
    """For each file at a remote address, a version string that changes when the file does."""
    marks = ("ETag", "etag", "md5Hash", "mtime", "LastModified", "size")
    with _listed(address) as (_, matches):
        return {
            file: " ".join(str(details[mark]) for mark in marks if details.get(mark) is not None)
            for files in matches.values()
            for file, details in files.items()
        }


@contextmanager
def _listed(address: str) -> Iterator[tuple[Any, dict[str, dict[str, Any]]]]:
    """The file system, and each match of the address with the details of its files."""
    import fsspec

    url, options = _s3_options(address) if address.startswith("s3://") else (address, {})
    # Without credentials, botocore would ask the cloud's metadata address for some.
    asked = _NO_METADATA in os.environ
    os.environ.setdefault(_NO_METADATA, "true")
    try:
        system, path = fsspec.url_to_fs(url, skip_instance_cache=True, **options)
        is_glob = glob.has_magic(path) and not url.startswith("http")
        matches = {
            match: system.find(match, detail=True)
            if not url.startswith("http") and system.isdir(match)
            else {match: system.info(match)}
            for match in (sorted(system.glob(path)) if is_glob else [path.rstrip("/")])
        }
        if not any(matches.values()):
            raise FileNotFoundError
        # S3 consoles make a folder as an empty object whose name ends in a slash.
        yield (
            system,
            {m: {f: d for f, d in own.items() if f[-1] != "/"} for m, own in matches.items()},
        )
    except UserError:
        raise
    except FileNotFoundError:
        raise UserError(f"{address}: found no file there.") from None
    except Exception as error:  # Each of fsspec's back ends has errors of its own.
        message = f"{address} can't be read: {str(error).rstrip('.')}."
        if "credential" in str(error):
            message += " For a public bucket, write s3://anonymous@BUCKET."
        raise UserError(message) from None
    finally:
        if not asked:
            del os.environ[_NO_METADATA]


def _s3_options(address: str) -> tuple[str, dict[str, Any]]:
    """Split an S3 address in Ray's syntax into a plain URL and fsspec's options.

    The syntax is `anonymous@` and `?endpoint_override=HOST:PORT&scheme=http&region=NAME`.
    """
    url, _, query = (
        address.partition("?") if "=" in address.partition("?")[2] else (address, "", "")
    )
    given = dict(parse_qsl(query))
    options: dict[str, Any] = {"anon": url.startswith("s3://anonymous@")}
    scheme = given.pop("scheme", "https")
    if endpoint := given.pop("endpoint_override", None):
        options["endpoint_url"] = endpoint if "://" in endpoint else f"{scheme}://{endpoint}"
    if region := given.pop("region", None):
        options["client_kwargs"] = {"region_name": region}
    if given:
        raise UserError(f"{url}: {min(given)} is not endpoint_override, scheme or region.")
    return url.replace("s3://anonymous@", "s3://", 1), options
