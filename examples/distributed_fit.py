"""Fit one model to Parquet files that are spread over several hosts.

Run it once on each host, with that host's own files:

    python distributed_fit.py data/*.parquet --target y --save model.jlr \
        --coordinator 10.0.0.1:7777 --processes 2 --process 0
"""

import argparse
import sys

import jax
import polars as pl

import jaxlogreg as jlr

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("files", nargs="+", help="this host's own, with numeric columns")
parser.add_argument("--target", required=True)
parser.add_argument("--save", required=True, help="process 0 writes the model here")
parser.add_argument("--coordinator", required=True, help="the address and port of process 0")
parser.add_argument("--processes", type=int, required=True)
parser.add_argument("--process", type=int, required=True, help="this one's number, from 0")
options = parser.parse_args()

jax.distributed.initialize(
    options.coordinator,
    options.processes,
    options.process,
    coordinator_bind_address=options.coordinator,  # by default it listens on every interface
    cluster_detection_method="deactivate",
    heartbeat_timeout_seconds=10,  # how soon the others end if one process dies
)

frame = pl.read_parquet(options.files)
# Every host must hand over its columns in the same order.
features = sorted(set(frame.columns) - {options.target})
X, y, weights = jlr.shard_rows(frame[features].to_numpy(), frame[options.target])
print(f"Process {options.process} holds {len(frame):,} rows", file=sys.stderr, flush=True)
del frame

model = jlr.fit(X, y, weights=weights)
if options.process == 0:
    model.save(options.save)
    print(model.table().assign(term=["Intercept", *features]).to_string(index=False))
