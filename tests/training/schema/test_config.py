"""The config: its keys, the flags that override them, `inspect`, and the copy that a version stores."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

import logitserve
from logitserve.exceptions import InputError
from tests.support.commands import CHURN, run_cli, train
from tests.support.samples import make_binary_table
from tests.training.schema.tables import INDICES, cycle_values, format_values, list_names, read_columns, repeat_values

TABLE = make_binary_table()


def configure(**columns):
    return {"column": columns}


def get_contents(artifact):
    return artifact.model_dump(exclude={"trained_at", "provenance"})


def test_the_keys_of_a_number_reach_its_field():
    keys = {"name": "dose_mg", "label": "Dose", "min": 0, "max": 50, "missing": [-1, "none"]}
    dataset = read_columns({"c": cycle_values(1, 2, 3, -1, "none"), "d": INDICES % 3 - 1}, config=configure(c=keys))
    field = dataset.features[2]
    assert (field.name, field.label, field.bounds, field.training_range) == ("dose_mg", "Dose", (0, 50), (1, 3))
    assert dataset.missing_counts == {"a": 0, "b": 0, "dose_mg": 80, "d": 0}


def test_a_type_settles_only_the_type():
    columns = {"floor": repeat_values({1: 1, 2: 80, 3: 2}), "member": cycle_values(0, 1), "zip": cycle_values(1, 2, 3)}
    config = configure(floor={"type": "category", "reference": 2}, member={"type": "boolean"}, zip={"type": "number"})
    floor, member, zip_code = read_columns(columns, config=config).features[2:]
    assert (floor.levels, floor.reference, member.type, zip_code.type) == (["1", "2"], "2", "boolean", "number")


@pytest.mark.parametrize(
    ("values", "type_", "words"),
    [
        (TABLE.y, "number", "restates"),
        (np.where(INDICES == 5, 9999, TABLE.a), "number", "far from"),
        (format_values("p{}@example.org", 20), "category", "addresses"),
    ],
)
def test_the_rules_apply_to_a_declared_feature_unless_it_is_kept(values, type_, words):
    keys = {"role": "feature", "type": type_}
    with pytest.raises(InputError, match=words):
        read_columns({"c": values}, config=configure(c=keys))
    assert list_names(read_columns({"c": values}, config=configure(c=keys | {"keep": True}))) == ["a", "b", "c"]


def test_a_flag_overrides_the_config_and_a_repeatable_flag_adds_to_it():
    columns = {"p": INDICES // 2, "q": INDICES // 4, "c": cycle_values(1, 2, "x", "z"), "d": TABLE.a**2}
    config = {"drop": ["d"], "missing": ["x"], "positive": 1} | configure(p={"role": "id"}, b={"role": "ignore"})
    dataset = read_columns(columns, config=config, id="q", keep="b", drop="a", missing="z", positive=0)
    assert (list_names(dataset), dataset.id_columns, dataset.classes) == (["b", "c"], ["q"], ["1", "0"])
    assert dataset.missing_counts["c"] == 100


def test_a_flag_replaces_the_threshold_rule_of_the_config():
    model = logitserve.train(TABLE, config={"target": "y", "l2": 1, "sensitivity": 0.9}, threshold=0.3)
    assert (model.threshold, model.artifact.training.l2) == (0.3, 1)


@pytest.mark.parametrize(("keys", "flags"), [({"terms": "scorecard"}, {"l2": 1}), ({"l2": 1}, {"terms": "auto"})])
def test_a_flag_that_replaces_the_kind_of_model_leaves_a_valid_config(keys, flags):
    config = tomllib.loads(logitserve.inspect_table(TABLE, config={"target": "y", **keys}, **flags))
    assert logitserve.train(TABLE, config=config).artifact.training.terms == flags.get("terms", "linear")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('tagret = "y"', "c.toml: tagret: Unknown key"),
        ('[column.a]\nrol = "id"', "column.a.rol: Unknown key. The keys are: role"),
        ('[column.a]\nrole = "key"', "column.a.role"),
        ('[column.c]\nrole = "id"', "no column 'c'"),
        ('[column.a]\nname = "A B"', 'as in "a_b"'),
        ("[column.a]\nmin = 0", "line"),
        ('[column.a]\ntype = "category"\nmin = 0\nkeep = true\nkeep_rare_levels = true', "the key min"),
        ('[column.a]\nrole = "time"\n[column.b]\nrole = "time"', "Only one column"),
        ('[column.y]\nrole = "id"', "disagree about y"),
        ("max_weights = 1", "over the limit of 1"),
        ("seed = -1", "c.toml: seed"),
        ("target = y", "c.toml is not TOML"),
    ],
)
def test_an_invalid_config_is_an_error_that_names_the_key(text, words):
    TABLE.to_csv("table.csv", index=False)
    Path("c.toml").write_text(text)
    outcome = run_cli("train", "m", "--config", "c.toml", "--data", "table.csv", "--target", "y")
    assert outcome.status == 2 and words in outcome.err


def test_paths_are_relative_to_the_config():
    Path("project").mkdir()
    TABLE.to_csv("project/table.csv", index=False)
    Path("project/c.toml").write_text('data = "table.csv"\nmodels_directory = "store"\ntarget = "y"\nl2 = 1')
    assert run_cli("train", "m", "--config", "project/c.toml").status == 0
    assert logitserve.load_model("m", models_directory="project/store").artifact.training.l2 == 1


def test_the_inspected_config_and_the_stored_one_give_the_model_of_the_flags(tmp_path):
    flags = ["--target", "Churned", "--l2", 2, "--category", "Support Calls", "--description", 'Two\n"lines"']
    stored = train(tmp_path / "s", "m", "--data", CHURN, *flags)
    inspected = run_cli("inspect", "--data", CHURN, *flags).out
    Path("c.toml").write_text(inspected)
    assert str(CHURN.parent) not in (stored.directory / "config.toml").read_text()
    for model in (
        logitserve.train(name="m", config="c.toml"),
        logitserve.train(CHURN, name="m", config=stored.directory / "config.toml"),
    ):
        assert get_contents(model.artifact) == get_contents(stored.model)
    columns = tomllib.loads(inspected)["column"]
    assert columns["Customer ID"] == {"role": "id"} and columns["Plan"] == {"role": "feature", "type": "category"}
    assert [name for name, keys in columns.items() if {"keep", "keep_rare_levels"} & keys.keys()] == ["Support Calls"]


def test_inspect_leaves_a_question_open_and_its_answer_is_a_key():
    TABLE.assign(alive=TABLE.y, y=TABLE.y.astype(object).mask(INDICES < 2, ".")).to_csv("table.csv", index=False)
    asked = run_cli("train", "m", "--data", "table.csv", "--target", "y")
    assert asked.status == 2 and "--missing" in asked.err and "logitserve inspect" in asked.err
    outcome = run_cli("inspect", "--data", "table.csv", "--target", "y")
    assert outcome.status == 0 and '`missing = ["."]`' in outcome.out
    config = tomllib.loads(outcome.out)
    config["column"]["y"]["missing"] = ["."]
    assert '`role = "ignore"`' in logitserve.inspect_table(config={"data": "table.csv", "target": "y", "missing": "."})
    config["column"]["alive"] = {"role": "ignore"}
    assert list_names(read_columns({"alive": TABLE.y}, config=config)) == ["a", "b"]


def test_a_question_about_crossed_ids_stays_open_in_the_inspected_config():
    columns = {"visit_id": INDICES, "patient_id": INDICES // 5, "doctor_id": INDICES % 11}
    config = tomllib.loads(logitserve.inspect_table(TABLE.assign(**columns), target="y"))
    with pytest.raises(InputError, match="link too many rows"):
        read_columns(columns, config=config)
    config["column"]["doctor_id"]["role"] = "id"
    assert read_columns(columns, config=config).id_columns == ["doctor_id"]


def test_inspect_prints_no_person_and_no_rare_level_and_text_stays_a_comment():
    name = 'job\nseed = 7\n"]'
    table = TABLE.assign(
        id=INDICES // 2 + 987_654_000,
        contact=format_values("p{}@example.org", 100),
        surgeon=cycle_values("Okafor", "Silva", "Tanaka", "Berg", "Novak"),
        **{name: repeat_values({"clerk\x00": 80, "cook": 80, "typed once": 1})},
    )
    text = logitserve.inspect_table(table, target="y")
    assert [private for private in ("987654", "example.org", "Okafor", "typed once") if private in text] == []
    config = tomllib.loads(text)
    assert "seed" not in config and config["column"][name]["type"] == "category" and config["column"]["surgeon"] == {}
