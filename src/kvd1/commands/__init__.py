"""One module for each command. Each returns a typed result, which `reports/` puts into words.

A command's parameters say what it may touch:

    spec, mapping   values
    ledger          kvd1's own state in D1
    tables          the user's tables: their schema, and the database that holds them
    engine          the entries in both stores
    waits           the protocol's waits

These modules are not commands, but what several share:

    identity        whether the spec and the stores are those that the migration was made for
    health          the rest of the health check; `problems` names what either can find
    readiness       the checks before a cutover
    upgrade         claiming a run, which upgrades what an earlier release stored
    exact_reads     the refusal of a move that reading each text singly would make very slow
    conflicts       the comparison before a move overwrites a store
    next_step       what to run next
    recorded_plan   the plan that the record holds for the wrappers
    remap_checks    what an edit would do; `rerouting` is the part about keys that change stores
    shadow_results  what shadow reads have found; with `probe`, it uses `percentiles`
"""
