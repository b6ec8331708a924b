"""The ingest jobs in C++, which benchmarks/cpp/ingest has: on Headrace, or with no engine."""

import pathlib
import subprocess

from benchmarks.jobs import program
from benchmarks.jobs.inputs import Inputs
from benchmarks.jobs.program import Outcome
from benchmarks.jobs.work import Tally

PROGRAM = pathlib.Path(__file__).parents[2] / "build/release/benchmarks/cpp/cpp_ingest"
if not PROGRAM.exists():
    raise ImportError("`make bench-setup` builds the C++ jobs")


def jobs(engine: str) -> dict[str, program.Job]:
    def run(job: str, argument: object) -> Outcome:
        output = subprocess.check_output([PROGRAM, engine, job, str(argument)], text=True)
        seconds, rows, total = output.split()
        return Outcome(lambda: Tally(int(rows), int(total)), {"job_s": float(seconds)})

    def parquet_split(inputs: Inputs) -> Outcome:
        return run("parquet_split", inputs.folder("images"))

    def check_ingest(inputs: Inputs) -> Outcome:
        return run("check_ingest", inputs.check_rows)

    def bulk_ingest(inputs: Inputs) -> Outcome:
        return run("bulk_ingest", inputs.bulk_rows)

    return program.by_name(parquet_split, check_ingest, bulk_ingest)


if __name__ == "__main__":
    program.main(__doc__, jobs("headrace"))
