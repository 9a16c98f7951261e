"""See `python -m tests.sim --help`."""

from tests.sim.command_line import main
from tests.sim.mutants import MUTANTS
from tests.sim.world import simulate_seed

if __name__ == "__main__":
    main("tests.sim", simulate_seed, MUTANTS)
