"""When a price file's prices become known, and that no controller sees one before then."""

from dataclasses import replace

import numpy as np
import pytest
from made_up_sites import (
    day_ahead_prices,
    real_time_prices,
    task_of,
    times,
    write_home,
    write_table,
)

from rlyard.agents.apg.site.config import SiteAPGConfig
from rlyard.agents.apg.site.training import SiteAPGTrainer
from rlyard.agents.loading import make_policy
from rlyard.agents.mpc.site.config import SiteMPCConfig
from rlyard.agents.mpc.site.fitting import SiteMPCTrainer
from rlyard.learning.fit import fit
from rlyard.migrations.params import upgrade_params
from rlyard.migrations.workspace import is_due
from rlyard.pipeline.params.file import ParamsEdit, read_params
from rlyard.pipeline.params.presets import preset_values
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError
from rlyard.tasks.rollout import mean_score


def task_with_header(folder, header, title="", **keys):
    columns = {each: day_ahead_prices(8) for each in header.split(",")}
    write_table(file := folder / "day-ahead.csv", times(8, 60), **columns)
    file.write_text(title + file.read_text())
    return task_of(write_home(folder / "home.csv", 8), import_price={"file": str(file)} | keys)


@pytest.mark.parametrize(
    ("header", "title", "keys"),
    [
        ("Day-ahead Price [EUR/kWh]", "", {}),
        ("DayAheadPrice", "", {}),
        ("Preis", "Strompreise am Day-Ahead-Markt\n\n", {}),
        ("Prix", "Marché journalier\n", {}),
        ("Prezzo MGP", "", {}),
        ("Precio mercado diario", "", {}),
        ("day_ahead_price,real_time_price", "", {"column": "day_ahead_price"}),
    ],
)
def test_a_file_that_says_it_is_day_ahead_is_known_from_one_o_clock(tmp_path, header, title, keys):
    task = task_with_header(tmp_path, header, title, **keys)
    assert task.site.import_price.published == "13:00"
    task = task_with_header(tmp_path, header, title, published="Never", **keys)
    assert task.site.import_price.published == "never"


@pytest.mark.parametrize(
    ("header", "title", "keys"),
    [
        ("price", "", {}),
        ("spot price", "", {}),
        ("price", "Day-ahead and real-time prices\n", {}),
        ("price", "These are not day-ahead prices\n", {}),
        ("intraday price", "Day-ahead market operator\n", {}),
        ("day_ahead_price,settled price", "", {"column": "settled price"}),
    ],
)
def test_any_other_file_gets_the_question_whatever_its_name(tmp_path, header, title, keys):
    with pytest.raises(UserError, match=r'(?s)site\.import_price: .*"13:00".*published: never'):
        task_with_header(tmp_path, header, title, **keys)


def test_a_carbon_file_gets_no_question(tmp_path):
    carbon = write_table(tmp_path / "carbon.csv", times(8, 60), carbon=np.full(192, 0.25))
    task = task_of(write_home(tmp_path / "home.csv", 8), carbon=carbon)
    assert task.site.usual_carbon == (0.25,) * 24


def real_time_task(folder, step=60, interval=60, days=12, published="never", **values):
    prices = real_time_prices(days, interval)
    file = write_table(folder / "prices.csv", times(days, interval), price=prices)
    sold = {"file": file, "published": published}
    return task_of(
        write_home(folder / "home.csv", days, step),
        import_price=sold | {"markup": 0.04},
        export_price=sold,
        split={"validation": "2024-01-09", "test": "2024-01-11"},
        **values,
    )


def mpc(task):
    return fit(SiteMPCTrainer(task, SiteMPCConfig(scenarios=4)))


def apg_trainer(task):
    return SiteAPGTrainer(task.make_env("train"), SiteAPGConfig(updates=25, batch_size=8), 0, "cpu")


def with_dearer_prices(task, first_row):
    rise = 0.5 * (np.arange(len(task.period)) >= first_row)
    changes = {key: getattr(task.period, key) + rise for key in ("import_price", "export_price")}
    return replace(task, period=replace(task.period, **changes))


def seen_and_done(task, policy):
    """For each step of the test: the observations, the reward before them, and the actions."""
    env, rows = task.make_env("test"), []
    observations, rewards = env.reset(), np.zeros(1)
    policy.reset(env.context)
    for _ in range(len(env.period)):
        actions = policy.act(observations, rewards)
        rows.append(np.c_[observations, rewards, actions][0])
        observations, rewards, *_ = env.step(actions)
    return np.array(rows)


@pytest.mark.parametrize(
    ("name", "step", "interval"),
    [("mpc", 60, 60), ("mpc", 15, 60), ("mpc", 30, 5), ("apg", 30, 60)],
)
def test_a_real_time_price_changes_nothing_until_its_time_is_over(tmp_path, name, step, interval):
    task = real_time_task(tmp_path, step, interval)
    policy = mpc(task) if name == "mpc" else fit(apg_trainer(task))
    unchanged = seen_and_done(task, policy)
    for hour in (19, 24):
        since = hour * 60 // step
        other = with_dearer_prices(task, task.rows("test")[0] + since)
        differs = seen_and_done(other, policy) != unchanged
        assert differs.any(axis=1).argmax() == since + max(interval // step, 1)
        assert name == "apg" or differs[:, -5:].any()


def test_apg_learns_from_the_true_prices_and_is_shown_only_past_ones(tmp_path):
    task = real_time_task(tmp_path)
    one, other = apg_trainer(task), apg_trainer(with_dearer_prices(task, 100))
    np.testing.assert_allclose(one._prices[:, 0], task.period.import_price[:192], atol=1e-6)
    # Feature 7 is the present import price, in a unit that is the training days' mean.
    shown = [each._price_features[:, 7].sinh() * each.network.price_unit for each in (one, other)]
    assert ((shown[0] - shown[1]).abs() > 1e-4).int().argmax() == 101


def test_rewards_add_up_to_the_true_saving_under_real_time_prices(tmp_path):
    totals = []
    for published in ("never", "13:00"):
        env = real_time_task(tmp_path, 15, published=published).make_env("test")
        env.reset()
        actions = np.random.default_rng(0).uniform(-1, 1, (len(env.period), 1, 5))
        totals.append(np.cumsum([env.step(each).rewards[0] for each in actions]))
    np.testing.assert_allclose(totals[0][3::4], totals[1][3::4], atol=1e-9)
    assert not np.allclose(totals[0], totals[1])


def test_mpc_saves_less_on_real_time_prices_but_still_saves(tmp_path):
    known, unknown = (real_time_task(tmp_path, days=40, published=p) for p in ("13:00", "never"))
    costs = [mean_score(task.make_env("test"), mpc(task)) for task in (known, unknown)]
    assert costs[0] < costs[1] < mean_score(known.make_env("test"), make_policy("self_consumption"))


def earlier_workspace(root, prices, version="format_version: 2"):
    create_workspace(root)
    text = (root / "params.yaml").read_text().replace("format_version: 3", version)
    start, end = (
        text.index("  import_price: null"),
        text.index("  currency: null", text.index("\nsite:")),
    )
    (root / "params.yaml").write_text(text[:start] + prices + text[end:])


@pytest.mark.parametrize(
    ("prices", "expected"),
    [
        ("  import_price: p.csv  # Mine.\n  export_price: 0.1\n", ("13:00", None)),
        ("  import_price: &p 'a, b.csv'  # Mine.\n  export_price: *p\n", ("13:00", "13:00")),
        ("  import_price: 0.3\n  export_price: {file: p.csv}  # Mine.\n", (None, "13:00")),
        ("  import_price:\n    file: p.csv  # Mine.\n    markup: 0.1\n\n", ("13:00", None)),
        ("  import_price: &p\n    file: p.csv  # Mine.\n  export_price: *p\n", ("13:00", "13:00")),
        (
            "  export_price: &p {file: p.csv}\n  import_price:  # Mine.\n    <<: *p\n",
            ("13:00", "13:00"),
        ),
        (
            "  import_price: {file: p.csv, published: '16:00'}  # Mine.\n  export_price: p.csv\n",
            ("16:00", "13:00"),
        ),
    ],
)
def test_an_upgrade_writes_out_the_time_that_was_assumed(tmp_path, prices, expected):
    earlier_workspace(tmp_path, prices)
    before = read_params(tmp_path).site
    assert 'published: "13:00"' in "\n".join(upgrade_params(tmp_path))
    after, text = read_params(tmp_path).site, (tmp_path / "params.yaml").read_text()
    for (_, old), (_, new), time in zip(before.tariffs(), after.tariffs(), expected, strict=False):
        assert new == old.model_copy(update={"published": time})
    assert "# Mine." in text and "# The report's sign for money." in text and not is_due(tmp_path)


def test_an_upgrade_answers_the_question_only_once(tmp_path):
    earlier_workspace(tmp_path, "  import_price: p.csv\n", version="")
    assert list(upgrade_params(tmp_path))
    assert read_params(tmp_path).site.import_price.published == "13:00"
    ParamsEdit(tmp_path, {"site.import_price": "other.csv"}).write()
    assert not list(upgrade_params(tmp_path))
    assert read_params(tmp_path).site.import_price.published is None


def test_a_preset_s_price_file_is_still_taken_back_after_an_upgrade(tmp_path):
    earlier_workspace(tmp_path, "  import_price: 0.3\n")
    (tmp_path / "presets/spot.yaml").write_text("site.import_price: p.csv\n")
    ParamsEdit(tmp_path, preset_values(tmp_path, "spot")).write()
    list(upgrade_params(tmp_path))
    params = ParamsEdit(tmp_path, preset_values(tmp_path, "default")).params
    assert params.site.import_price.weekday == {"00:00": 0.3}
