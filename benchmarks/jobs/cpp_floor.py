"""The C++ jobs' loops with no engine."""

from benchmarks.jobs import cpp_api, program

if __name__ == "__main__":
    program.main(__doc__, cpp_api.jobs("floor"))
