"""Hands a batch of states to a PennyLane circuit, which goes on from them."""

from typing import Any

import numpy as np
import pennylane as qml

import qenc

WIRES = range(4)
x = np.random.default_rng(0).uniform(0, np.pi, (8, len(WIRES)))


def circuit(preparation: Any) -> Any:
    qml.apply(preparation)
    qml.BasicEntanglerLayers(np.full((1, len(WIRES)), 0.3), WIRES)
    return qml.expval(qml.Z(0))


run = qml.QNode(circuit, qml.device("default.qubit", wires=WIRES))

# PennyLane's wire 0 is the highest bit of the index. Its own maps default to that order, and any
# other encoding needs order="big".
states = qenc.encode(x, "pennylane-iqp", reps=2, dtype="complex128").numpy()
ours = run(qml.StatePrep(states, WIRES))
theirs = run(qml.IQPEmbedding(x, WIRES, n_repeats=2))
print(f"<Z> on wire 0: {ours.round(3)}")
print(f"largest difference from IQPEmbedding: {abs(ours - theirs).max():.1e}")
