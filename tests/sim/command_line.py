"""Runs many seeds of a simulation, or replays one."""

import argparse
import gc
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.sim.node import Node


def run_seeds(simulate, seeds):
    counts = Counter()
    gc.set_threshold(100_000)  # the default spends much of a long run on the caches
    with Node() as node:
        for seed in seeds:
            outcome = simulate(node, seed)
            counts.update(outcome.counts, seeds=1, violations=int(bool(outcome.violation)))
            if outcome.violation:
                print(f"seed {seed}: {outcome.violation}", flush=True)
    return counts


def run_all(simulate, seeds, jobs, overused):
    counts = Counter()
    with ProcessPoolExecutor(jobs) as pool:
        shares = [seeds[job::jobs] for job in range(jobs)]
        for share in pool.map(partial(run_seeds, simulate), shares):
            counts.update(share)
    for name, number in sorted(counts.items()):
        print(f"{number:>10,} {name}")
    for excuse in overused(counts):
        print(f"Excused too often: {excuse}")
    return not (counts["violations"] or overused(counts))


def replay(simulate, seed):
    with Node() as node:
        outcome = simulate(node, seed)
    print(*outcome.trace, outcome.violation or "No violation.", sep="\n")
    return not outcome.violation


def hunt(mutants, seeds):
    killed = 0
    with Node() as node:
        for name, mutant in mutants.items():
            outcome = mutant.first_kill(node, seeds)
            said = f"seed {outcome.seed}: {outcome.violation}" if outcome else "SURVIVED"
            print(f"{name}: {said}", flush=True)
            killed += bool(outcome)
    return killed == len(mutants)


def main(package, simulate, mutants, overused=lambda counts: []):
    """`simulate` takes a Node and a seed. `overused` gives the excuses that are over a ceiling."""
    parser = argparse.ArgumentParser(prog=f"python -m {package}")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--seeds", type=int, metavar="N", help="run N seeds")
    action.add_argument("--replay", type=int, metavar="SEED", help="print one seed's trace")
    parser.add_argument("--first", type=int, default=0, metavar="K", help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, metavar="J", help="processes to use")
    parser.add_argument(
        "--mutants",
        nargs="*",
        metavar="RULE",
        help="remove each rule, or only these, and find the first seed that notices",
    )
    options = parser.parse_args()
    seeds = range(options.first, options.first + (options.seeds or 0))
    if options.replay is not None:
        passed = replay(simulate, options.replay)
    elif options.mutants is not None:
        passed = hunt({name: mutants[name] for name in options.mutants or mutants}, seeds)
    else:
        passed = run_all(simulate, seeds, options.jobs, overused)
    sys.exit(0 if passed else 1)
