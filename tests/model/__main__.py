import argparse
import sys

from tests.model.search import describe, search

parser = argparse.ArgumentParser(prog="python -m tests.model")
parser.add_argument("--writes", type=int, default=3, metavar="N", help="the most writes to the key")
parser.add_argument("--early", action="store_true", help="also an early push in cache mode")
options = parser.parse_args()
found = search(options.writes, early=options.early)
print(*map(describe, found.counterexample), sep="\n")
print(f"{'A promise is broken' if found.counterexample else 'It holds'}: {found.states:,} states.")
sys.exit(bool(found.counterexample))
