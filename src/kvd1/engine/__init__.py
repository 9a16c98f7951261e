"""The pass: one streaming comparison of the two stores, behind plan, copy, verify and the gates.

A `job` says what a pass is for, and `stages` lists what it must read. Each batch flows one way:

    scan      reads both stores (`kv_side`, `d1_side`)            and gives a Pair for each key
    compare   decides what the pair is, and whether to repair it  and gives a Verdict
    apply     writes the repairs (`row_writer`, `key_writer`)     and commits them to the `tally`

Pairs and verdicts are frozen. `passes` drives the three steps, and `engine` is the way in.
"""
