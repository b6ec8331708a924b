"""The programs that are timed: one for each engine, each run in a process of its own."""
