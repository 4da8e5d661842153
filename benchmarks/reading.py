"""Time and peak memory of loading a FlyWire-sized table: python benchmarks/reading.py [rows]."""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path


def write(folder: Path, rows: int) -> None:
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    rng = np.random.default_rng(0)
    ids = 720575940600000000 + rng.choice(5 * 10**7, 140_000, replace=False)
    table = pa.table(
        {
            "pre_root_id": rng.choice(ids, rows),
            "post_root_id": rng.choice(ids, rows),
            "neuropil": pa.array(["ME_L", "LO_R"]).take(rng.integers(0, 2, rows)),
            "syn_count": rng.integers(1, 50, rows),
            "nt_type": pa.array(["ACH", "GABA"]).take(rng.integers(0, 2, rows)),
        }
    )
    parquet.write_table(table, folder / "edges.parquet")
    csv.write_csv(table, folder / "edges.csv", csv.WriteOptions(quoting_style="none"))


def load(path: Path) -> None:
    import jaxdelay as jd

    start = time.process_time()
    connectome = jd.load_connectome(path, lengths=1.0)
    seconds, usage = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF)
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"{path.suffix}: {connectome} in {seconds:.1f} CPU-seconds and {gigabytes:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        jobs = [(write, Path(name), int(sys.argv[1]) if sys.argv[1:] else 15_000_000)]
        jobs += [(load, Path(name, f"edges.{suffix}")) for suffix in ("csv", "parquet")]
        # Each job has a process of its own, so that the peak of memory is its own too.
        for job, *arguments in jobs:
            process = multiprocessing.get_context("spawn").Process(target=job, args=arguments)
            process.start()
            process.join()
