"""Runs many seeds, or replays one: `python -m tests.sim --help`."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.sim.mutants import MUTANTS
from tests.sim.node import Node
from tests.sim.scenario import scenario_of
from tests.sim.world import simulate


def run_seeds(seeds):
    counts = Counter()
    with Node() as node:
        for seed in seeds:
            outcome = simulate(node, scenario_of(seed))
            counts.update(outcome.counts, seeds=1, violations=int(bool(outcome.violation)))
            if outcome.violation:
                print(f"seed {seed}: {outcome.violation}", flush=True)
    return counts


def run_all(seeds, jobs):
    if jobs == 1:
        counts = run_seeds(seeds)
    else:
        counts = Counter()
        with ProcessPoolExecutor(jobs) as pool:
            for share in pool.map(run_seeds, [seeds[job::jobs] for job in range(jobs)]):
                counts.update(share)
    for name, number in sorted(counts.items()):
        print(f"{number:>10,} {name}")
    return not counts["violations"]


def replay(seed):
    scenario = scenario_of(seed)
    with Node() as node:
        outcome = simulate(node, scenario)
    print(scenario, *outcome.trace, outcome.violation or "No violation.", sep="\n")
    return not outcome.violation


def hunt(names, seeds):
    killed = 0
    with Node() as node:
        for name in names:
            outcome = MUTANTS[name].first_kill(node, seeds)
            said = f"seed {outcome.seed}: {outcome.violation}" if outcome else "SURVIVED"
            print(f"{name}: {said}", flush=True)
            killed += bool(outcome)
    return killed == len(names)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.sim")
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
    if options.replay is not None:
        return replay(options.replay)
    seeds = range(options.first, options.first + options.seeds)
    if options.mutants is not None:
        return hunt(options.mutants or MUTANTS, seeds)
    return run_all(seeds, options.jobs)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
