"""Awkward names and the widest table, within the real runtime's limits."""

from tests.support.project import as_json, entries_of, record


def test_names_and_data_with_quotes_and_sql_stay_text(real, runtime):
    families = r"""[families."it's; \"x\""]
    key = "a';--{id}{{;}}"
    rest = "select"
    columns = { "b\"); DROP TABLE x; --" = "text", ":name %s ?1" = "integer" }
    children."end; begin" = { value = { column = "order", type = "text" } }"""
    value = {'b"); DROP TABLE x; --': "'); --", ":name %s ?1": 1, "end; begin": ['";']}
    records = [record("a';--' OR 1=1{;}", value)]
    real.kv.put(records)
    real.spec(families).run("copy")
    second, _ = runtime.new_stores()
    real.bind(second.id, real.d1.id, runtime.url)
    real.spec(families, to="kv").run("copy")
    assert as_json(second.entries()) == as_json(entries_of(records))


def test_a_table_of_the_most_columns_is_within_d1s_limits(real):
    kinds = ["text", "integer", "real", "boolean", "json"]
    samples = ["t", 1, 0.5, True, [1]]
    columns = "\n".join(f'c{n} = "{kinds[n % 5]}"' for n in range(95))
    real.kv.put([record("t:1", {f"c{n}": samples[n % 5] for n in range(95)})])
    real.spec(f'[families.t]\nkey = "t:{{id}}"\nrest = "extra"\n[families.t.columns]\n{columns}')
    real.run("copy")
    real.kv.put([record("t:1", {"c0": "new"})])
    real.run("plan", "--overwrite")
    real.run("copy", "--overwrite")
    real.run("verify")
    assert real.d1.sql("SELECT c0, c94 FROM t") == [("new", None)]
