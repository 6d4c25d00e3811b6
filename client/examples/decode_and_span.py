"""Reads results where they lie: decodes labels, counts bit errors, and spans one digit's states.

    python client/examples/decode_and_span.py

No state leaves the pool. Only counts and overlaps come back.
"""

from pathlib import Path

import numpy as np

import qenc

BITS = 4
DIGIT = 3
SPANNED = 16


def main() -> None:
    table = np.loadtxt(Path(__file__).with_name("digits.csv"), np.int64, delimiter=",", skiprows=1)
    pixels, labels = table[:, :-1], table[:, -1]

    with qenc.connect() as client:
        # Each bit of a label turns its qubit to |0> or |1>, give or take some noise.
        angles = (labels[:, None] >> np.arange(BITS) & 1) * np.pi / 2
        noise = np.random.default_rng(0).normal(size=angles.shape)
        for sigma in 0.0, 0.3, 0.6:
            states = client.encode(angles + sigma * noise, "angle")
            likeliest = client.index_reduce(states, "argabsmax", axes=1)
            errors = client.hamming(likeliest, labels).numpy()
            print(f"noise {sigma} rad: {errors} bit errors in {angles.size}")

        # With states as its columns, a matrix's Q is an orthonormal basis for their span.
        chosen = np.flatnonzero(labels == DIGIT)[:SPANNED]
        states = client.encode(pixels, "amplitude", rows=chosen, dtype="float64")
        basis, _ = client.qr(states.mT)

        # The share of a state that lies in the span is the sum of its fidelities with the basis.
        share = client.kernel(basis.mT, pixels).numpy().sum(axis=0)
        unseen = np.setdiff1d(np.flatnonzero(labels == DIGIT), chosen)
        print(f"share in the span, its own {SPANNED} states: {share[chosen].mean():.6f}")
        print(f"share in the span, other {DIGIT}s: {share[unseen].mean():.6f}")
        print(f"share in the span, other digits: {share[labels != DIGIT].mean():.6f}")


if __name__ == "__main__":
    main()
