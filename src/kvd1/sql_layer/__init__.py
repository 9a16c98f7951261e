"""Generates the SQL layer: a TypeScript module of plain SQL, which the user then owns.

    refusals      what such a module cannot carry
    tables        a family's nodes beside the real tables, with their names in TypeScript
    typescript    spells users' text and names
    types         the interfaces of keys, documents and rows
    conditions    finds the rows of one entry
    reads         the SELECTs, and the functions that turn rows into documents
    cells         what each column is given
    taking_apart  computes those values from a document
    writes        the statements of a put, a delete and a purge
    module        fills `module.ts.jinja`, and adds those of `helpers.ts` that it uses

It shares no SQL with the wrapper, which is written to be exact for any text, and not to be read.
`tests/live/test_sql_layer.py` holds the two against each other.
"""
