"""Selects as one more side of a pass: the rows that they give, each beside the row that D1 has.

    staging          keeps the staged keys in a local database, as the pass reads them
    workbench        copies D1's tables there, and takes back what selects wrote in earlier runs
    steps            runs each select, and writes its rows to that copy
    trigger_effects  refuses if the user's triggers would undo any of that
    side             gives the pass a pair for each key and each merged row

So a select sees the same tables however much of an earlier run reached D1, and gives the same rows
and ids. The pass then compares, counts and writes those as it does entries.
"""
