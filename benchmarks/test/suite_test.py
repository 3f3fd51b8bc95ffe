"""The suite runs, notices failures, and reports what it measured."""

import tempfile
import unittest
import xml.etree.ElementTree as ET
from pathlib import Path

import workloads
from results import Cell, Results, Row
from running import measure, run


class SuiteTest(unittest.TestCase):
    def test_every_workload_checks_out_on_osc(self) -> None:
        measured = measure("--workload=^(?!nwchem|.*64M)", r"--contender=typed|bare|osc\+openmpi")
        expected = [w for w in workloads.table() if w.kind != "nwchem" and "64M" not in w.name]
        self.assertEqual(len(measured.rows), sum(len(w.routes()) for w in expected))
        for row in measured.rows:
            self.assertIsNotNone(row.time(measured.named("drop-in")[0]), row)
        for name in ("typed", "untyped", "bare"):
            self.assertGreater(sum(row.time(name) is not None for row in measured.rows), 100, name)

    def verdicts_of_broken_mpi(self, *arguments: str) -> list[str]:
        preload = f"--wrap=env LD_PRELOAD={Path('benchmarks/test/libbroken_mpi.so').absolute()}"
        measured = measure(preload, "--contender=^openmpi", "--transport=allocated", *arguments)
        return [cell.verdict for row in measured.rows for cell in row.cells.values()]

    def test_lost_transfers_are_wrong(self) -> None:
        chosen = (
            "--workload=^(put/8|get/1K|face/sum|reduce/xor.*|window/4K|program/[gt].*|.*/halo)$"
        )
        self.assertEqual(self.verdicts_of_broken_mpi(chosen), ["wrong"] * 8)

    def test_a_crash_costs_one_workload(self) -> None:
        chosen = ["--custom=sync=request", "--custom=call=fetch"]
        self.assertEqual(self.verdicts_of_broken_mpi(*chosen), ["crashed", "ok"])

    def test_a_hang_is_cut_short(self) -> None:
        chosen = ["--custom=call=get sync=request", "--limit=0.3"]
        self.assertEqual(self.verdicts_of_broken_mpi(*chosen), ["hung"])

    def test_report_compares_with_the_best_peer_that_worked(self) -> None:
        def row(name: str, ours: float, scored: bool = True) -> Row:
            cells = {"osc": Cell(seconds=[ours]), "slow": Cell(seconds=[9.0])}
            cells |= {"fast": Cell(seconds=[1.0, 4.0, 5.0]), "lying": Cell("wrong", "", [0.1])}
            return Row(name, "tcp", scored, cells)

        roles = {"osc": "drop-in", "slow": "peer", "fast": "peer", "lying": "peer"}
        rows = [row("<a|b>", 0.5), row("loss", 8.0), row("unscored", 1e-6, scored=False)]
        with tempfile.TemporaryDirectory() as output:
            Results("", "", roles, rows).save(Path(output) / "stored.json")
            table = run(f"--show={output}/stored.json", f"--output={output}").stdout
            texts = list(ET.parse(f"{output}/speedups.svg").getroot().itertext())
        self.assertIn("2.00x of 2", table)
        self.assertRegex(table, r"\| TCP +\| loss +\| 0.50 ")
        self.assertIn(r"\<a\|b>", table)
        self.assertIn("<a|b>", texts)

    def test_bad_input_names_its_cause(self) -> None:
        for argument, cause in (
            ("--workload=(", "not a regular expression"),
            ("--workload=nothing", "no workload matches"),
            ("--contender=nobody", "no contender matches"),
            ("--custom=size=3", "no field 'size'"),
            ("--custom=count=0", "count is '0'"),
            ("--custom=op=no_op", "only a fetch"),
            ("--show=benchmarks/driver/main.py", "does not hold"),
        ):
            ran = run(argument)
            self.assertEqual(ran.returncode, 2, argument)
            self.assertIn(cause, ran.stderr)


if __name__ == "__main__":
    unittest.main()
