"""Runs random programs until the time is up, on all the routes at once.

Jobs of soak_job, with threads and more ranks than cores, alternate with the conformance suite's
random programs.
"""

import argparse
import itertools
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from reliability import jobs


def soak(options: argparse.Namespace, routes: str) -> int:
    """Returns the number of failures."""
    end = time.monotonic() + options.seconds
    count = failures = 0
    for seed in itertools.count(options.seed):
        dice = random.Random(seed)
        commands = [[*jobs.oscrun_command(options.oscrun, routes, dice.choice([2, 3, 5, 8])),
                     options.job, str(seed), str(dice.randint(1, 4))]]
        if options.report:
            commands.append([options.report, f"--seed={seed}", f"--transport={routes}",
                             f"--timeout={options.timeout}s"])
        for command in commands:
            outcome = jobs.run(command, 2 * options.timeout)
            # Shared windows cannot span hosts, so the suite skips some programs there.
            if outcome.output.endswith("No case could run.\n") and routes == "mixed":
                continue
            count += 1
            if outcome.problem or outcome.status != 0:
                failures += 1
                print(f"FAILED, {outcome.problem or f'status {outcome.status}'}: "
                      f"{outcome.command}\n{outcome.output}", flush=True)
        if time.monotonic() >= end:
            break
    print(f"{routes}: {count} programs in {options.seconds:g} s", flush=True)
    return failures


def main() -> int:
    parser = jobs.make_parser(__doc__)
    parser.add_argument("--report", type=jobs.absolute, help="the conformance suite's runner")
    parser.add_argument("--seconds", type=float, default=600)
    options = jobs.parse(parser)
    with ThreadPoolExecutor(len(options.routes)) as pool:
        failures = sum(pool.map(lambda routes: soak(options, routes), options.routes))
    print(f"{failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
