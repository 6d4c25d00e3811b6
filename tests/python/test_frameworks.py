"""States and expectations against Qiskit and PennyLane themselves."""

import itertools

import numpy as np
import pytest

from qiskit_maps import feature_map

QUBITS = range(1, 13)
BOUNDS = {"complex64": 5e-6, "complex128": 1e-11}


@pytest.fixture(scope="module")
def qiskit():
    pytest.importorskip("qiskit.quantum_info")
    return pytest.importorskip("qiskit")


@pytest.fixture(scope="module")
def qml():
    return pytest.importorskip("pennylane")


def features(width, limit):
    return np.random.default_rng(width).uniform(-limit, limit, width)


def reverse_qubits(state):
    return state.reshape([2] * (state.size.bit_length() - 1)).T.ravel()


def assert_encodes(client, x, wanted, encoding, **options):
    """In both precisions, in the framework's qubit order and in the other."""
    other = "little" if encoding.startswith("pennylane") else "big"
    for dtype, bound in BOUNDS.items():
        for order, state in ((None, wanted), (other, reverse_qubits(wanted))):
            got = client.encode([x], encoding, dtype=dtype, order=order, **options).numpy()[0]
            assert np.linalg.norm(got - state) <= bound, (dtype, order, options)


def layer_options(n):
    """Every pattern and, over neighbouring sizes, each with every number of repeats."""
    some = [(n - 1, 0), (0, n // 2), (n - 1, 0)] if n > 1 else []  # backwards, and repeated
    yield {}
    for i, entanglement in enumerate(("full", "linear", "circular", some)):
        yield {"entanglement": entanglement, "reps": 1 + (n + i) % 3}


def qiskit_state(qiskit, circuit, x):
    return qiskit.quantum_info.Statevector(circuit.assign_parameters(x)).data


def pennylane_state(qml, n, embedding):
    tape = qml.tape.QuantumScript([embedding], [qml.state()])
    return qml.execute([tape], qml.device("default.qubit", wires=n))[0]


@pytest.mark.parametrize("n", QUBITS)
def test_qiskit_z(embedded, qiskit, n):
    x = features(n, 1e3)
    for options in ({}, {"reps": 1}, {"reps": 3}):
        wanted = qiskit_state(qiskit, feature_map("qiskit-z", n, **options), x)
        assert_encodes(embedded, x, wanted, "qiskit-z", **options)


@pytest.mark.parametrize("n", QUBITS)
def test_qiskit_zz(embedded, qiskit, n):
    x = features(n, 10)
    for options in layer_options(n):
        circuit = feature_map("qiskit-zz", n, **options)
        assert_encodes(embedded, x, qiskit_state(qiskit, circuit, x), "qiskit-zz", **options)


@pytest.mark.parametrize("n", QUBITS)
def test_pennylane_angle(embedded, qml, n):
    rotations = ({}, {"rotation": "X"}, {"rotation": "Y"}, {"rotation": "Z"})
    for options, width in itertools.product(rotations, {n, (n + 1) // 2}):
        x = features(width, 1e3)
        wanted = pennylane_state(qml, n, qml.AngleEmbedding(x, range(n), **options))
        assert_encodes(embedded, x, wanted, "pennylane-angle", qubits=n, **options)


@pytest.mark.parametrize("n", QUBITS)
def test_pennylane_iqp(embedded, qml, n):
    x = features(n, 10)
    chain = [(k, k + 1) for k in range(n - 1)]
    patterns = {"full": None, "linear": chain, "circular": [*chain, (n - 1, 0)] if n > 2 else chain}
    for options in layer_options(n):
        pairs = options.get("entanglement", "full")
        pattern = patterns[pairs] if isinstance(pairs, str) else pairs
        embedding = qml.IQPEmbedding(x, range(n), options.get("reps", 1), pattern)
        assert_encodes(embedded, x, pennylane_state(qml, n, embedding), "pennylane-iqp", **options)


def test_pennylane_amplitude_with_padding(embedded, qml):
    x = features(11, 5) + 1j * features(11, 2)[::-1]
    embedding = qml.AmplitudeEmbedding(x, range(4), pad_with=0.3, normalize=True)
    got = embedded.encode(x, "amplitude", pad=0.3, dtype="complex128").numpy()[0]
    assert np.linalg.norm(got - pennylane_state(qml, 4, embedding)) <= 1e-11


def test_expectations_and_probabilities_are_qiskits(embedded, qiskit):
    x = features(5, 2)
    info = qiskit.quantum_info
    state = info.Statevector(feature_map("qiskit-zz", 5).assign_parameters(x))
    wanted = [[state.expectation_value(info.Pauli(p), [k]) for p in "XYZ"] for k in range(5)]
    t = embedded.encode(x, "qiskit-zz", dtype="complex128")
    np.testing.assert_allclose(embedded.expectations(t).numpy(), [wanted], rtol=0, atol=1e-12)
    np.testing.assert_allclose(
        embedded.probabilities(t).numpy()[0], state.probabilities(), atol=1e-12
    )


@pytest.mark.parametrize("order", [None, "little", "big"])
def test_expectations_follow_the_order_of_encoding(client, qml, order):
    x = features(4, 2)
    measured = [qml.expval(pauli(k)) for k in range(4) for pauli in (qml.X, qml.Y, qml.Z)]
    tape = qml.tape.QuantumScript([qml.IQPEmbedding(x, range(4), n_repeats=2)], measured)
    wanted = np.reshape(qml.execute([tape], qml.device("default.qubit"))[0], (1, 4, 3))
    t = client.encode(x, "pennylane-iqp", reps=2, order=order, dtype="complex128")
    np.testing.assert_allclose(client.expectations(t).numpy(), wanted, rtol=0, atol=1e-12)
    on_host = client.expectations(t.numpy(), order=order or "big")
    np.testing.assert_allclose(on_host.numpy(), wanted, rtol=0, atol=1e-12)
