"""Finding passwords, tokens and signatures, hiding them in text, and reading them from variables.

params.yaml is copied into dvc.lock, MLflow and the report, so a secret must never stand in it. An
address names an environment variable instead, as in `https://me:$LOG_PASSWORD@host/log.csv`. The
syntax has no braces, since DVC would take `${...}` for one of its own templates.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from rlyard.system.errors import UserError

HIDDEN = "***"
# Only capitals make a variable, so that OData's `?$format=csv` and Azure's `$web` stay as they are.
_VARIABLE = re.compile(r"\$([A-Z_][A-Z0-9_]*)(?![a-z])")
_ADDRESS = re.compile(r"""[A-Za-z][\w+.-]{0,30}://[^\s"]*[^\s"',.)>\]}]""")
# People paste passwords with an unescaped / or @, and a path may hold an @ too.
_LOGIN = re.compile(
    r"""(?P<scheme>[\w+.-]+)://
    (?: (?P<user>[^/?\#:\[]*) : (?!\d+[/?\#])  # A colon before a port starts no password.
        (?P<password>
            \$[A-Z_][A-Z0-9_]*(?=@)
          | [^/?\#]*(?=@[\w-]+(?:\.[\w.-]+|:\d+)(?::\d+)?[/?\#])  # Up to what is clearly a host,
          | .*  # or else up to the last @.
        )
      | (?P<name>[^/?\#:]+)
    )@""",
    re.VERBOSE,
)
_ALWAYS_SECRET = (
    r"pass(word|wd|phrase)|pwd|authorization|credentials?"
    r"|(api|access|auth|secret|private|account|subscription|security|client|sas)_?(key|token|secret)"
)
_SOMETIMES_SECRET = r"token|secret|sig|signature|auth|jwt|pass|pw"
_SECRET_IN_QUERY = re.compile(
    rf"(.*_)?({_ALWAYS_SECRET}|{_SOMETIMES_SECRET}|key|hmac|ticket|session_?id)|.*token|(rl|app)key"
)
_RANDOM_TEXT = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~%-]{16,}")
_IN_PLAIN_TEXT = re.compile(
    r"\b((?:password|pwd|accountkey|sharedaccesskey)\s*=\s*|bearer (?=\S{16}))[^\s;&\"']+", re.I
)


class Login(NamedTuple):
    """This holds an address without its `user:password@`, and those two parts as written."""

    address: str
    user: str = ""
    password: str | None = None


def split_login(address: str) -> Login:
    """Take the login out of an address. A name alone counts only on the web, where it is a token.

    Elsewhere a name alone is no secret and stays, as in `s3://anonymous@bucket`.
    """
    found = _LOGIN.match(address)
    if not found or (found["name"] and "http" not in found["scheme"].lower()):
        return Login(address)
    rest = f"{found['scheme']}://{address[found.end() :]}"
    return Login(rest, found["name"] or found["user"], found["password"])


def _is_literal(value: str | None) -> bool:
    return bool(value) and value != HIDDEN and not _VARIABLE.fullmatch(value or "")


def _snake_case(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _has_secret_query(address: str) -> bool:
    for pair in re.split("[&;?#]", address.partition("?")[2]):
        name, _, value = pair.partition("=")
        name = _snake_case(unquote(name))
        is_long_code = name == "code" and _RANDOM_TEXT.fullmatch(value)  # As Azure Functions has.
        if _is_literal(value) and (_SECRET_IN_QUERY.fullmatch(name) or is_long_code):
            return True
    return False


def _replace_secrets(address: str, password_mark: str, query_mark: str) -> str:
    """Return the address with its literal password and any secret query replaced by these marks."""
    rest, user, password = split_login(address)
    if _has_secret_query(rest):
        rest = f"{rest.partition('?')[0]}?{query_mark}"
    if _is_literal(password):
        # Some services take a token as the user's name, with a dummy password.
        login = password_mark if _RANDOM_TEXT.fullmatch(user) else f"{user}:{password_mark}"
    elif password:
        login = f"{user}:{password}"
    else:
        login = (password_mark if _is_literal(user) else user) + ("" if password is None else ":")
    return rest.replace("://", f"://{login}@", 1) if login else rest


def hide_secrets(text: str) -> str:
    """Return the text with `***` in place of each password, token and signature in it."""
    text = _ADDRESS.sub(lambda found: _replace_secrets(found[0], HIDDEN, HIDDEN), text)
    return _IN_PLAIN_TEXT.sub(
        lambda found: found[1] + HIDDEN if _is_literal(found[0][len(found[1]) :]) else found[0],
        text,
    )


def hide_in_address(address: str) -> str:
    """Hide the secrets of one whole address, whose password may even hold a space."""
    return _replace_secrets(address, HIDDEN, HIDDEN)


def with_variables(address: str) -> str:
    """Return the address as it should be written, with variables in place of its secrets."""
    return _replace_secrets(address, "$LOG_PASSWORD", "$LOG_QUERY")


def find_secrets(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield the dotted key and the text of each secret in nested blocks and lists."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from find_secrets(inner, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from find_secrets(inner, key)
    elif isinstance(value, str) and _is_secret(_snake_case(key.rpartition(".")[2]), value):
        yield key, value


def _is_secret(name: str, text: str) -> bool:
    if hide_secrets(text) != text or hide_in_address(text) != text:
        return True
    if re.fullmatch(rf"(.*_)?({_ALWAYS_SECRET})", name):
        names_a_file = re.fullmatch(r".*\.(json|pem|key|txt|ya?ml)", text)
        return _is_literal(text) and not names_a_file
    # A game may have a `token` or a `secret` of its own, which is a short word.
    is_suspect = re.fullmatch(rf"(.*_)?({_SOMETIMES_SECRET})", name)
    return bool(is_suspect and _RANDOM_TEXT.fullmatch(text))


def hide_in_file(text: str, values: Any) -> str:
    """Hide the secrets in a settings file's text and comments. `values` is its parsed content."""
    for _, secret in find_secrets(values):
        hidden = hide_secrets(hide_in_address(secret))
        # A value that starts with * would be an alias in YAML.
        text = text.replace(secret, hidden if hidden != secret else "hidden")
    return hide_secrets(text)


def variables_in(text: str) -> dict[str, str]:
    """Return the value of each environment variable that the text names."""
    names = _VARIABLE.findall(text)
    if unset := [name for name in names if not os.environ.get(name)]:
        raise UserError(
            f"{hide_in_address(text)} needs the environment variable {unset[0]}, which is not "
            f"set. Type `export {unset[0]}='...'` first."
        )
    return {name: os.environ[name] for name in names}


def fill_in(address: str) -> Login:
    """Split an address, and fill in its variables. The login comes back as plain text."""
    values = variables_in(address)

    def in_address(found: re.Match[str]) -> str:
        value = values[found[1]].strip()
        if found.string[: found.start()].endswith("="):  # One value of a query, not all of it.
            return quote(value, safe="%")
        return value.removeprefix("?")

    def in_login(part: str) -> str:
        return values[part[1:]] if _VARIABLE.fullmatch(part) else unquote(part)

    rest, user, password = split_login(address)
    rest = _VARIABLE.sub(in_address, rest)
    return Login(rest, in_login(user), None if password is None else in_login(password))


_SECRET_VARIABLE = re.compile(
    r"(^|_)(\w*PASS(WORD|WD|PHRASE)|SECRET|TOKEN|AUTH_STRING|CONNECTION_STRING|WEBHOOK(_URL)?"
    r"|(API)?KEY)$",
    re.IGNORECASE,
)
_SHORTEST_VALUE = 6  # Hiding a shorter one would garble ordinary words and numbers.


class SecretFilter:
    """This does what `hide_secrets` does, and also hides the values of secret variables.

    A variable is secret if its name says so, or if `settings` names it, as in `$LOG_QUERY`.
    """

    def __init__(self, settings: str = "") -> None:
        named, values = set(_VARIABLE.findall(settings)), set()
        for name, value in os.environ.items():
            if name in named or _SECRET_VARIABLE.search(name):
                values |= {*value.splitlines(), value.partition(":")[2], quote(value, safe="")}
            elif "://" in value:
                values.add(split_login(value).password or "")
        long_enough = {each.strip() for each in values if len(each.strip()) >= _SHORTEST_VALUE}
        self._values = sorted(long_enough, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, HIDDEN)
        return hide_secrets(text)
