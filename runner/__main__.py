"""`python -m runner` is `mcmc`."""

from runner.cli import main

main()
