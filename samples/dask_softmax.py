"""Maps a kernel over the row blocks of a Dask array, on a local cluster of processes.

A kernel pickles with its source, so a worker needs only the kdsl package.
"""

from pathlib import Path

import dask.array as da
import kdsl
import numpy as np
from distributed import Client


def main() -> None:
    ops = kdsl.load(Path(__file__).with_name("softmax.kdsl"))
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        # The workers already fill the cores between them.
        client.run(kdsl.set_num_threads, 1)
        x = da.random.default_rng(0).normal(size=(8192, 512), chunks=(1024, -1)).astype("f4")
        y = x.map_blocks(ops.softmax, meta=np.empty((0, 0), np.float32))
        e = da.exp(x - x.max(axis=1, keepdims=True))
        error = abs(y - e / e.sum(axis=1, keepdims=True)).max().compute()
    print(f"{y.npartitions} blocks; the largest difference from NumPy is {error:.1e}")


if __name__ == "__main__":
    main()
