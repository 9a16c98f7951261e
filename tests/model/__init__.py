"""An exhaustive model of the ladder: one key, a few writes, and every order of events.

It covers stale reads of KV; writes that fail, lose their reply or land late; plain SQL; a CLI that
is killed, resumed or turned round at any step; relays that die; and an early push
that races them. It checks that, whenever no
write is on its way, a read in any mode still in use gives the last acknowledged write, or one that
overlapped it or failed later; and that in cache mode KV is right unless the key is dirty.

What each mode does, where the gates stand and how long each wait is come from the product. The
steps inside a gate are written again here, in `cli`. The timing assumptions are assumed.

    python -m tests.model --writes 3
"""
