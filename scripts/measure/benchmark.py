"""Run mcmc-runner beside its peers, and print the tables of docs/performance.md."""

import argparse
import tempfile

from threadpoolctl import threadpool_limits

from scripts.measure import classic, commands, evaluations, scaling, times

PARTS = (*evaluations.PEERS, "times", "start-up", "classic", "scaling", "commands")


def main():
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("posteriordb", help="a copy of stan-dev/posteriordb")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", nargs="+", default=(), metavar="POSTERIOR")
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5], help="times use the first"
    )
    parser.add_argument("--saved", help="a folder that keeps the peers' counts for the next time")
    parser.add_argument("--classic", help="a folder with pumps.csv and galaxy.csv; needs jags")
    parser.add_argument("--eryn", metavar="PYTHON", help="one with Eryn, which needs NumPy < 2.4")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        for part in given.parts:
            if part in evaluations.PEERS:
                evaluations.compare(
                    part, given.posteriordb, given.seeds, given.saved or scratch, given.only
                )
            elif part == "times":
                times.compare(given.posteriordb, given.seeds[0], given.only)
            elif part == "start-up":
                times.start_up()
            elif part == "scaling":
                scaling.measure()
            elif part == "commands":
                commands.measure()
            elif given.classic:
                classic.compare(given.classic, given.eryn)


if __name__ == "__main__":
    main()
