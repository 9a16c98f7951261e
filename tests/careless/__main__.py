"""See `python -m tests.careless --help`."""

from tests.careless.excuses import overused
from tests.careless.mutants import MUTANTS
from tests.careless.world import simulate
from tests.sim.command_line import main

if __name__ == "__main__":
    main("tests.careless", simulate, MUTANTS, overused)
