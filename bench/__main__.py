"""`python3 -m bench` runs the routing suite."""

from bench.harness.command import run
from bench.routing import SUITE

if __name__ == "__main__":
    raise SystemExit(run(SUITE))
