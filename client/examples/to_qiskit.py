"""Hands a state to Qiskit's Statevector, which goes on from it."""

import numpy as np
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import Statevector

import qenc

x = np.random.default_rng(0).uniform(0, np.pi, 4)
ansatz = real_amplitudes(4, reps=1).assign_parameters(np.full(8, 0.3))

# Qiskit's qubit 0 is the lowest bit of the index, as it is by default in qenc.
state = qenc.encode(x, "qiskit-zz", dtype="complex128").numpy()[0]
ours = Statevector(state).evolve(ansatz)
theirs = Statevector(zz_feature_map(4).assign_parameters(x).compose(ansatz))
print(f"probabilities of qubit 0: {ours.probabilities([0]).round(3)}")
print(f"largest difference from zz_feature_map: {abs(ours.data - theirs.data).max():.1e}")
