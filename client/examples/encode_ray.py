"""Encodes a Parquet data set with Ray Data: python encode_ray.py INPUT OUTPUT

Every column but `label` is a feature. Each worker uses its own machine's daemon, if one runs.
"""

import sys

import ray

import qenc


def main(source: str, destination: str) -> None:
    states = ray.data.read_parquet(source).map_batches(
        qenc.ray.Encode,
        fn_constructor_kwargs={"encoding": "amplitude", "exclude": "label"},
        compute=ray.data.ActorPoolStrategy(size=2),
        batch_size=256,
    )
    states.write_parquet(destination)


if __name__ == "__main__":
    main(*sys.argv[1:])
