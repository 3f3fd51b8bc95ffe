"""Kills one rank of a job at a seeded random point, many times, and checks on the survivors."""

import argparse
import random
import re
import sys
from collections.abc import Iterator

from reliability import jobs

SCENARIOS = ["lock", "accumulate", "fence", "pscw", "creation", "transfer"]

# The routes, the number of ranks, and death_job's arguments.
Death = tuple[str, int, list[object]]


def random_deaths(options: argparse.Namespace) -> Iterator[Death]:
    for seed in range(options.seed, options.seed + options.deaths):
        dice = random.Random(seed)
        scenario = SCENARIOS[seed % len(SCENARIOS)]
        ranks = dice.choice([2, 3, 3, 4, 4, 5])
        # Only where every call depends on every rank may the survivors simply go.
        leaves = scenario == "fence" and dice.random() < 0.5
        calls = dice.randint(1, 60 if scenario == "lock" else 24)
        unit = dice.choice(["instructions", "instructions", "us"])
        delay = int(2 ** dice.uniform(2, 15 if scenario == "creation" else 11))
        yield (options.routes[seed // len(SCENARIOS) % len(options.routes)], ranks,
               [scenario, dice.choice(["allocate", "create"]), "leave" if leaves else "stay",
                dice.getrandbits(32), dice.randrange(ranks), calls, unit, delay])


def judge(outcome: jobs.Outcome, ranks: int, within: float) -> tuple[str, float]:
    """Returns what went wrong, if anything, and how long the last survivor took to notice."""
    died = re.findall(r"^died at (\d+)$", outcome.output, re.MULTILINE)
    noticed = re.findall(r"^noticed at (\d+)$", outcome.output, re.MULTILINE)
    fates = re.findall(r"^oscrun: rank \d+ (.*)$", outcome.output, re.MULTILINE)
    if outcome.problem:
        return outcome.problem, 0
    if len(died) != 1 or len(fates) != 1 or not fates[0].startswith("was killed by signal 9"):
        return "the victim was not the one rank to fail", 0
    if len(noticed) != ranks - 1:
        return "not every survivor noticed", 0
    delays = [(int(time) - int(died[0])) / 1e9 for time in noticed]
    if min(delays) < 0:
        return "a survivor had an error before the death", 0
    return f"noticing took {max(delays):.2f} s" if max(delays) > within else "", max(delays)


def main() -> int:
    parser = jobs.make_parser(__doc__)
    parser.add_argument("--deaths", type=int, default=1000)
    parser.add_argument("--within", type=float, default=float("inf"),
                        help="seconds in which every survivor must notice")
    options = jobs.parse(parser)
    failures = 0
    delays = []
    for routes, ranks, arguments in random_deaths(options):
        outcome = jobs.run([*jobs.oscrun_command(options.oscrun, routes, ranks), "--keep-going",
                            options.job, *map(str, arguments)], options.timeout)
        problem, delay = judge(outcome, ranks, options.within)
        delays.append(delay)
        if problem:
            failures += 1
            print(f"FAILED, {problem}: {outcome.command}\n{outcome.output}", flush=True)
    if not delays:
        parser.error("--deaths must be positive")
    delays.sort()
    print(f"{len(delays)} deaths, {failures} failed; the last survivor noticed after "
          f"{delays[len(delays) // 2]:.3f} s in the median and {delays[-1]:.3f} s at most")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
