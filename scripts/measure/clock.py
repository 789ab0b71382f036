"""Whole-process times, ours and a peer's, one after the other on an otherwise idle machine."""

import json
import subprocess
import sys
import tempfile
import time


def timed(*command, **options):
    """The seconds that a command takes, and what it prints."""
    began = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode not in (0, 3):
        raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - began, done.stdout


def module(name, *arguments, **options):
    return timed(sys.executable, "-m", name, *arguments, **options)


def our_run(*arguments):
    """The seconds of `mcmc run`, and its status."""
    with tempfile.TemporaryDirectory() as out:
        seconds, printed = module("runner", "run", *arguments, "--out", out, "--json")
    return seconds, json.loads(printed)
