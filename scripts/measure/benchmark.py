"""Run mcmc-runner beside its peers, and print the tables of docs/performance.md."""

import argparse
import tempfile

from threadpoolctl import threadpool_limits

from scripts.measure import (
    arguments,
    classic,
    commands,
    evaluations,
    scaling,
    stan_gradient,
    suites,
    times,
    width,
)

PATIENCE, QUICK_PATIENCE = 50, 6  # seconds for one of our runs in a suite
PARTS = (
    *suites.SUITES,
    "arguments",
    "gradient",
    *evaluations.PEERS,
    "times",
    "start-up",
    "classic",
    "scaling",
    "width",
    "commands",
)


def main():
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("posteriordb", help="a copy of stan-dev/posteriordb")
    parser.add_argument("--parts", nargs="+", choices=PARTS)
    parser.add_argument(
        "--quick", action="store_true", help="the three suites, one seed, on saved peer figures"
    )
    parser.add_argument("--patience", type=float, metavar="SECONDS", help="for a run in a suite")
    parser.add_argument("--only", nargs="+", default=(), metavar="POSTERIOR")
    parser.add_argument(
        "--seeds", type=int, nargs="+", help="1 to 5; times use the first, and suites three"
    )
    parser.add_argument("--saved", help="a folder that keeps the peers' counts for the next time")
    parser.add_argument("--classic", help="a folder with pumps.csv and galaxy.csv; needs jags")
    parser.add_argument("--eryn", metavar="PYTHON", help="one with Eryn, which needs NumPy < 2.4")
    given = parser.parse_args()
    given.seeds = given.seeds or ([1] if given.quick else [1, 2, 3, 4, 5])
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        for part in given.parts or (suites.SUITES if given.quick else PARTS):
            if part in suites.SUITES:
                suites.compare(
                    part,
                    given.posteriordb,
                    given.seeds[:3],
                    patience=given.patience or (QUICK_PATIENCE if given.quick else PATIENCE),
                    measures_peers=not given.quick,
                    only=given.only,
                )
            elif part == "gradient":
                stan_gradient.compare(given.posteriordb)
            elif part in evaluations.PEERS:
                evaluations.compare(
                    part, given.posteriordb, given.seeds, given.saved or scratch, given.only
                )
            elif part == "times":
                times.compare(given.posteriordb, given.seeds[0], given.only)
            elif part == "start-up":
                times.start_up()
            elif part == "scaling":
                scaling.measure()
            elif part == "width":
                width.measure()
            elif part == "arguments":
                arguments.measure(given.seeds[:3])
            elif part == "commands":
                commands.measure()
            elif given.classic:
                classic.compare(given.classic, given.eryn)


if __name__ == "__main__":
    main()
