"""Gradients through autograd, against finite differences and PennyLane."""

import numpy as np
import pytest

import qenc

torch = pytest.importorskip("torch")

MAPS = [
    ("amplitude", 4, {}),
    ("amplitude", 3, {"qubits": 3, "pad": 0.5}),
    ("angle", 3, {}),
    ("phase", 3, {}),
    ("iqp-z", 3, {"order": "big"}),
    ("iqp", 6, {}),
    ("qiskit-z", 3, {"reps": 3}),
    ("qiskit-zz", 3, {}),
    ("qiskit-zz", 3, {"reps": 3, "entanglement": "linear"}),
    ("pennylane-angle", 2, {"qubits": 3}),
    ("pennylane-angle", 3, {"rotation": "Y"}),
    ("pennylane-angle", 3, {"rotation": "Z"}),
    ("pennylane-iqp", 3, {}),
    ("pennylane-iqp", 3, {"reps": 2, "entanglement": [(2, 0)]}),
]


def features(width, dtype=torch.float64):
    generator = torch.Generator().manual_seed(width)
    return torch.randn(2, width, dtype=dtype, generator=generator, requires_grad=True)


@pytest.mark.parametrize(("encoding", "width", "options"), MAPS)
def test_gradcheck(embedded, encoding, width, options):
    module = qenc.torch.Encode(encoding, dtype="complex128", client=embedded, **options)
    assert torch.autograd.gradcheck(module, features(width))


def test_gradcheck_of_complex_features(embedded):
    module = qenc.torch.Encode("amplitude", dtype="complex128", pad=0.2, client=embedded)
    assert torch.autograd.gradcheck(module, features(3, torch.complex128))


@pytest.mark.parametrize("encoding", ["amplitude", "angle"])
def test_gradcheck_of_real_states(embedded, encoding):
    module = qenc.torch.Encode(encoding, dtype="float64", client=embedded)
    assert torch.autograd.gradcheck(module, features(3))


def test_a_second_derivative_is_an_error_and_not_zero(embedded):
    module = qenc.torch.Encode("angle", client=embedded)
    x = features(1)
    [slope] = torch.autograd.grad(module(x).real.sum(), x, create_graph=True)
    torch.testing.assert_close(slope, x.cos() - x.sin())
    with pytest.raises(qenc.UnimplementedError, match="no second derivative"):
        torch.autograd.functional.hessian(lambda x: module(x).real.sum(), x)


def test_equals_pennylanes_backpropagation(embedded):
    qml = pytest.importorskip("pennylane")

    @qml.qnode(qml.device("default.qubit", wires=5), interface="torch", diff_method="backprop")
    def circuit(x):
        qml.IQPEmbedding(x, range(5), n_repeats=3)
        return qml.state()

    x, grad = features(5), features(32, torch.complex128).detach()
    circuit(x).backward(grad)
    got = embedded.encode_grad(x.detach().numpy(), grad.numpy(), "pennylane-iqp", reps=3).numpy()
    np.testing.assert_allclose(got, x.grad, rtol=0, atol=1e-11)


def test_the_gradient_of_amplitudes_first_entry(client):
    got = client.encode_grad([[3, 4], [1, 0]], [[1, 0], [1, 0]], "amplitude").numpy()
    np.testing.assert_allclose(got, [[0.128, -0.096], [0, 0]], rtol=1e-14)


def test_bad_input_is_refused_by_name(client):
    with pytest.raises(ValueError, match="basis, whose indices have no gradient"):
        client.encode_grad([[1]], [[0, 1]], "basis", qubits=1)
    with pytest.raises(ValueError, match=r"grad has shape \[1, 2\].*\[1, 4\]"):
        client.encode_grad([[1, 2]], [[0, 1]], "angle")
