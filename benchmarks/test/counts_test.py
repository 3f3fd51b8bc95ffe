"""Guards speed by what the origin executes, which load does not change.

`osc_bench --counts` prints the figures. A budget is about a third above its figure with GCC 16, and
covers one call with its synchronization and the benchmark's loop.
"""

import platform
import unittest
from pathlib import Path

from results import Results
from running import measure

# For each workload, the instructions of the drop-in and of the typed interface.
BUDGETS = {
    "put/8": (170, 50),
    "sum/8": (210, 60),
    "put/64": (210, 130),
    "sum/64": (420, 340),
    "atomic/fetch_add": (180, 70),
    "atomic/compare_swap": (270, 70),
    "request/put": (270, 510),
    "column/put": (820, 560),
    "sync/flush_all": (220, 180),
    "sync/lock": (290, 160),
    "sync/lock_all": (350, 310),
}
# Clang 22 takes up to 1.8x GCC's instructions for the shortest calls.
if b"clang version" in Path("benchmarks/worker/osc_worker").read_bytes():
    BUDGETS |= {"put/8": (170, 70), "put/64": (210, 210), "atomic/compare_swap": (270, 130)}


def counts(measured: Results, role: str) -> dict[str, dict[str, float]]:
    name = measured.named(role)[0]
    return {f"{row.workload} on {row.route}": row.cells[name].counts for row in measured.rows}


@unittest.skipUnless(platform.machine() == "x86_64", "counting steps through x86-64 code")
class CountsTest(unittest.TestCase):
    def test_mapped_memory_takes_few_instructions_and_nothing_else(self) -> None:
        measured = measure(
            "--counts",
            "--transport=allocated",
            r"--contender=^typed|osc\+openmpi",
            f"--workload=^({'|'.join(BUDGETS)})$",
        )
        for column, role in enumerate(("drop-in", "typed")):
            counted = counts(measured, role)
            for workload, budgets in BUDGETS.items():
                with self.subTest(role=role, workload=workload):
                    figures = counted[workload + " on allocated"]
                    instructions = figures.pop("instructions")
                    self.assertGreater(instructions, 5)
                    self.assertLessEqual(instructions, budgets[column])
                    self.assertEqual(figures, {"system_calls": 0, "allocations": 0, "messages": 0})

    def test_small_operations_share_messages_and_allocate_nothing(self) -> None:
        measured = measure(
            "--counts",
            "--transport=tcp",
            "--contender=^typed",
            # Stepping is so slow that the progress thread would send each one alone.
            "--wrap=env OSC_PROGRESS=off",
            *(f"--custom=call={call} batch=50" for call in ("put", "get", "accumulate")),
        )
        for workload, figures in counts(measured, "typed").items():
            with self.subTest(workload=workload):
                # A wait that lasts looks after its peer, which may cost a little of both.
                self.assertLess(figures["messages"], 0.2)
                self.assertLess(figures["allocations"], 0.5)

    def test_a_new_strided_layout_takes_one_allocation(self) -> None:
        chosen = ["--counts", "--contender=^typed", "--transport=allocated"]
        fresh = measure(*chosen, "--workload=once/column_put").rows[0]
        self.assertEqual(fresh.cells["typed"].counts["allocations"], 1)


if __name__ == "__main__":
    unittest.main()
