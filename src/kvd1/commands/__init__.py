"""One module for each command. Each returns a typed result, which `reports/` puts into words.

A command's parameters say what it may touch:

    spec, mapping   values
    ledger          kvd1's own state in D1
    tables          the user's tables: their schema, and the database that holds them
    engine          the entries in both stores
    waits           the protocol's waits
"""
