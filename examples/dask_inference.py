"""Runs a model over many inputs on a Dask cluster, with one backend to a worker.

    python examples/dask_inference.py model.json inputs.npy outputs.npy -b cpu -b webgl

It starts one local worker for each backend named. With --scheduler it uses a running cluster
instead, and deals the backends out among its workers. It needs the `examples` extra.
"""

import argparse
import itertools

import numpy as np
from distributed import Client, LocalCluster

import texelflow as tx


def predict(batch, model):
    outputs = model.predict(batch)
    return next(iter(outputs.values())) if isinstance(outputs, dict) else outputs


def infer(client, model, inputs, backends, batch_size):
    """The model's first output for every input, and each worker's backend."""
    for worker, name in zip(client.nthreads(), itertools.cycle(backends)):
        client.run(tx.set_backend, name, workers=[worker])
    # Models pickle. Each worker keeps its copy, so it uploads weights and traces only once.
    shared = client.scatter(model, broadcast=True, hash=False)
    batches = [inputs[start : start + batch_size] for start in range(0, len(inputs), batch_size)]
    outputs = client.gather(client.map(predict, batches, model=shared))
    return np.concatenate(outputs), client.run(tx.get_backend)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("inputs", help="a .npy file with the samples along its first axis")
    parser.add_argument("outputs")
    parser.add_argument("--backend", "-b", action="append")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--scheduler", help="the address of a running cluster")
    options = parser.parse_args()
    backends = options.backend or ["cpu", "cpu"]
    model, inputs = tx.load_model(options.model), np.load(options.inputs)

    # Dask spawns its workers, which OpenGL needs: it does not survive a fork.
    cluster = options.scheduler or LocalCluster(
        n_workers=len(backends), threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with Client(cluster) as client:
        outputs, used = infer(client, model, inputs, backends, options.batch_size)
    if not options.scheduler:
        cluster.close()
    np.save(options.outputs, outputs)
    print(f"{len(outputs)} samples on {', '.join(sorted(used.values()))}")


if __name__ == "__main__":
    main()
