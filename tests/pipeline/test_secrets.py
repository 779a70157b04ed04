"""No password, token or signature goes into anything that a run writes."""

import pytest
from commands import call
from hypothesis import given
from hypothesis import strategies as st
from log_server import log_server
from walks import joined, walks, write_table

from rlyard.pipeline.params.file import ParamsEdit, read_params
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError
from rlyard.system.secret_values import fill_in, find_secrets, hide_secrets
from rlyard.tracking import store

SECRET = "hunter2hunter2hunter2"
KWARGS = "gymnasium.environments.mine"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    create_workspace(root := tmp_path_factory.mktemp("secrets") / "study", "tiny")
    return root


def files_with_the_secret(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return [file.name for file in files if SECRET[:7].encode() in file.read_bytes()]


@pytest.mark.parametrize(
    ("key", "value", "cure"),
    [
        ("logs.a", f"https://me:{SECRET}@host/a.csv", "'https://me:$LOG_PASSWORD@host/a.csv'"),
        ("logs.a", [f"https://{SECRET}:x-oauth-basic@host/a"], "export LOG_PASSWORD="),
        ("logs.a", f"https://host/a.csv?sv=1&sig={SECRET}", "'https://host/a.csv?$LOG_QUERY'"),
        ("logs.a", {"file": f"https://host/a?X-Amz-Signature={SECRET}"}, "export LOG_QUERY="),
        ("logs.a", f"s3://KEY:{SECRET}/+@bucket/a", "'s3://KEY:$LOG_PASSWORD@bucket/a'"),
        (KWARGS, {"id": "a:B", "kwargs": {"db": f"postgresql://me:{SECRET}@host"}}, "os.environ"),
        (KWARGS, {"id": "a:B", "kwargs": {"db": f"host=a password={SECRET}"}}, "os.environ"),
        (KWARGS, {"id": "a:B", "kwargs": {"apiKey": SECRET}}, "os.environ"),
        (KWARGS, {"id": "a:B", "kwargs": {"token": SECRET}}, "os.environ"),
    ],
)
def test_a_secret_in_params_is_refused_with_the_cure(root, key, value, cure):
    with pytest.raises(UserError, match="holds a password, token or signature") as caught:
        ParamsEdit(root, {key: value})
    assert cure in str(caught.value) and "hunter" not in str(caught.value)


@pytest.mark.parametrize(
    "value",
    [
        "https://me:$LOG_PASSWORD@host/a.csv?token=$TOKEN",
        "https://host:8000/a@b.csv?$format=csv&version=3",
        "s3://anonymous@bucket/a?endpoint_override=host:9000&scheme=http",
        "sftp://me@host:22/a.csv",
        {"token": "X", "secret": "apple", "max_tokens": 5, "credentials": "inputs/account.json"},
    ],
)
def test_what_only_resembles_a_secret_is_allowed(value):
    assert not list(find_secrets({"kwargs": value}))


@given(password=st.text("ab:/@?#%&=$![", max_size=6).map(lambda text: f"Z{text}Z"))
def test_any_password_is_found_hidden_and_sent_as_it_is(monkeypatch, password):
    address = f"https://me:{password}@host:80/a.csv?v=1"
    assert list(find_secrets({"a": address}))
    assert hide_secrets(f"At '{address}'.") == "At 'https://me:***@host:80/a.csv?v=1'."
    monkeypatch.setenv("WORD", password)
    assert fill_in("https://me:$WORD@host/a.csv") == ("https://host/a.csv", "me", password)


def test_taking_a_secret_out_of_params_leaves_no_copy_of_it(tmp_path, capsys):
    create_workspace(root := tmp_path / "study", "tiny")
    text = (root / "params.yaml").read_text()
    leaky = text.replace("logs: {}", f"logs: {{a: 'https://me:{SECRET}@host/a.csv'}}")
    (root / "params.yaml").write_text(leaky)
    with pytest.raises(UserError, match=r"logs\.a holds a password"):
        read_params(root)
    ParamsEdit(root, {"logs.a": "https://me:$LOG_PASSWORD@host/a.csv"}).write_and_report()
    assert '(was "https://me:***@host/a.csv")' in capsys.readouterr().out
    assert not files_with_the_secret(root)


def test_mlflow_gets_its_login_but_can_t_quote_it(tmp_path, monkeypatch):
    from mlflow import MlflowClient, MlflowException

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    for name in ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD"):
        monkeypatch.setenv(name, "")
    with log_server(b"", login=f"me:{SECRET}/") as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:{SECRET}%2F@{server.host}")
        client = MlflowClient(store.tracking_uri(tmp_path))
        with pytest.raises(MlflowException, match="403"):  # It would be 401 with a wrong login.
            client.get_run("1")
    with pytest.raises(MlflowException, match=server.host) as caught:
        client.get_run("1")
    assert "hunter" not in str(caught.value)


@pytest.mark.system
def test_a_run_on_a_log_with_a_password_writes_it_nowhere(tmp_path, monkeypatch):
    create_workspace(root := tmp_path / "study", "tiny")
    content = write_table(tmp_path / "log.csv", joined(walks([20] * 12))).read_bytes()
    monkeypatch.setenv("LOG_PASSWORD", SECRET)
    monkeypatch.setenv("LOG_QUERY", query := f"sv=1&sig={SECRET}%2B")
    with log_server(content, login=f"me:{SECRET}", query=query) as server:
        run = ["rlyard", "run", "-S", "tasks=[plant]", "-S", "logs.plant.model.updates=20", "-S"]
        literal = f"logs.plant.files=http://me:{SECRET}@{server.host}/log.csv?{query}"
        printed = call(root, *run, literal, code=2)
        address = printed.split("'")[1]  # The message gives the address to write.
        printed += call(root, *run, f"logs.plant.files={address}")
        assert "for plant" in (root / "reports/report.html").read_text()
        assert address in (root / "dvc.lock").read_text()
        printed += call(root, "dvc", "repro")
        printed += call(root, "rlyard", "data", "import", literal.split("=", 1)[1], "--to", "set")
        server.content += b"x" + content.splitlines()[-1]
        printed += call(root, "rlyard", "run", code=2)
        assert "is not a finite number" in printed
    assert "hunter" not in printed and not files_with_the_secret(root)
