"""Qiskit's own circuit for one of qenc's encodings and its options."""

import pytest


def feature_map(encoding, qubits, entanglement="full", **options):
    library = pytest.importorskip("qiskit.circuit.library")
    if encoding == "qiskit-z" or qubits == 1:  # Qiskit refuses a ZZ map that has no pair
        return library.z_feature_map(qubits, **options)
    if not isinstance(entanglement, str):
        entanglement = {1: [(k,) for k in range(qubits)], 2: entanglement}
    return library.zz_feature_map(qubits, entanglement=entanglement, **options)
