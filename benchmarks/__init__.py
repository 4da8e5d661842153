"""Times jaxdelay beside other simulators, and checks every result: `python -m benchmarks --help`.

A workload is a file in `workloads/`, and a peer is a file in `peers/`. Both are found by name.
"""
