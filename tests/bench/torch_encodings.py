"""The encodings as a skilled user writes them in PyTorch, to be timed beside qenc.

Each makes as few passes over the states as PyTorch allows, and builds its constants once. None
looks for bad rows, which qenc does. Inductor generates no code for complex numbers, so what is
written for torch.compile works on pairs of reals, and gives [rows, 2^n, 2].
"""

import math

import torch
from torch.nn.functional import pad

# Up to these sizes one step is cheaper than a table for each half of the qubits.
WHOLE_PRODUCT_QUBITS = 4
WHOLE_PHASE_QUBITS = 13
# Past this, a matrix product costs more than the pass over memory that it saves.
HADAMARD_BITS = 7


def bit_table(qubits, device):
    indices = torch.arange(1 << qubits, device=device)
    return indices[:, None] >> torch.arange(qubits, device=device) & 1


def times(a, b):
    """The complex product of pairs of reals."""
    (p, q), (r, s) = a.unbind(-1), b.unbind(-1)
    return torch.stack((p * r - q * s, p * s + q * r), -1)


def from_real(values):
    return pad(values[..., None], (0, 1))


class Encoder:
    def __init__(self, encoding, qubits, real, device):
        self.encoding, self.qubits, self.real = encoding, qubits, real
        self.complex = real.to_complex()


class Amplitude(Encoder):
    def eager(self, x):
        states = x.new_empty((len(x), 1 << self.qubits), dtype=self.complex)
        norms = torch.linalg.vector_norm(x, dim=1, keepdim=True)
        torch.div(x, norms, out=states[:, : x.shape[1]])
        states[:, x.shape[1] :] = 0
        return states

    def to_compile(self, x):
        unit = x * x.square().sum(1, keepdim=True).rsqrt()
        return from_real(pad(unit, (0, (1 << self.qubits) - x.shape[1])))


class Basis(Encoder):
    def eager(self, x):
        states = x.new_zeros((len(x), 2 << self.qubits), dtype=self.real)
        return states.scatter_(1, 2 * x, 1).view(self.complex)

    def to_compile(self, x):
        hot = torch.arange(2 << self.qubits, device=x.device) == 2 * x
        return hot.to(self.real).unflatten(1, (-1, 2))


class Product(Encoder):
    """`angle`, `phase` and `iqp-z`: the outer product of the states of two halves of the qubits."""

    def eager(self, x):
        if self.encoding == "angle":
            return self.outer(torch.stack((x.cos(), x.sin()), -1), self.complex)
        turned = torch.polar(x.new_ones(()), x)
        if self.encoding == "phase":
            return self.outer(torch.stack((torch.ones_like(turned), turned), -1) * 0.5**0.5)
        return self.outer(torch.stack((1 + turned, 1 - turned), -1) * 0.5)

    def outer(self, factors, dtype=None):
        if factors.shape[1] == 1:
            return factors[:, 0]
        low, high = (self.outer(half).to(dtype or half.dtype) for half in factors.chunk(2, 1))
        return (high[:, :, None] * low[:, None]).flatten(1)

    def table(self, x):
        """The real and imaginary parts of the state of x's qubits."""
        bits = bit_table(x.shape[1], x.device)
        if self.encoding == "phase":
            size, phase = 0.5 ** (x.shape[1] / 2), (x[:, None] * bits).sum(-1)
            return size * phase.cos(), size * phase.sin()
        angle = x if self.encoding == "angle" else x / 2
        size = torch.where(bits == 1, angle.sin()[:, None], angle.cos()[:, None]).prod(-1)
        if self.encoding == "angle":
            return size, torch.zeros_like(size)
        phase = angle.sum(-1, keepdim=True) - math.pi / 2 * bits.sum(-1).to(x.dtype)
        return size * phase.cos(), size * phase.sin()

    def to_compile(self, x):
        if self.qubits <= WHOLE_PRODUCT_QUBITS:
            return torch.stack(self.table(x), -1)
        # torch.complex stores the tables. Inductor would work them out again for every amplitude.
        low, high = (torch.view_as_real(torch.complex(*self.table(h))) for h in x.chunk(2, 1))
        return times(high[:, :, None], low[:, None]).flatten(1, 2)


class Layers(Encoder):
    """`iqp` and `qiskit-zz`, with both the phases and the Hadamards as matrix products."""

    def __init__(self, encoding, qubits, real, device):
        super().__init__(encoding, qubits, real, device)
        self.j, self.k = torch.triu_indices(qubits, qubits, 1, device=device)
        if qubits <= WHOLE_PHASE_QUBITS:
            bits = bit_table(qubits, device).to(real)
            self.terms = torch.cat((bits, bits[:, self.j] * bits[:, self.k]), 1).T.contiguous()
        else:
            self.low = bit_table(qubits // 2, device).to(real)
            self.high = bit_table(qubits - qubits // 2, device).to(real)

        # The lowest bit of a real's index tells real from imaginary, and is left alone.
        gates = [torch.eye(2, dtype=real)]
        gates += [torch.tensor([[1, 1], [1, -1]], dtype=real) * 0.5**0.5] * qubits
        count = math.ceil(len(gates) / HADAMARD_BITS)
        blocks = [torch.ones(1, 1, dtype=real)] * count
        for bit, gate in enumerate(gates):
            block = bit * count // len(gates)
            blocks[block] = torch.kron(gate, blocks[block])
        self.blocks = [block.to(device) for block in blocks]

    def coefficients(self, x):
        """Of each bit, then of each pair of bits."""
        if self.encoding == "iqp":
            return x
        y = math.pi - x
        single = 2 * x + 2 * y * (y.sum(1, keepdim=True) - y)
        return torch.cat((single, -4 * y[:, self.j] * y[:, self.k]), 1)

    def phases(self, x):
        c, n = self.coefficients(x), self.qubits
        if n <= WHOLE_PHASE_QUBITS:
            return c @ self.terms
        w = torch.diag_embed(c[:, :n])
        w[:, self.j, self.k] = c[:, n:]
        m = n // 2
        low = (self.low @ w[:, :m, :m] * self.low).sum(-1, keepdim=True)
        high = (self.high @ w[:, m:, m:] * self.high).sum(-1, keepdim=True)
        left = torch.cat((self.high @ w[:, :m, m:].mT, high, torch.ones_like(high)), -1)
        right = torch.cat((self.low.expand(len(x), -1, -1), torch.ones_like(low), low), -1)
        return (left @ right.mT).flatten(1)

    def hadamard(self, pairs):
        first, *others = self.blocks
        inner = len(first)
        values = pairs.reshape(-1, inner) @ first
        for block in others:
            values = values.view(-1, len(block), inner)
            values = torch.bmm(block.expand(len(values), -1, -1), values)
            inner *= len(block)
        return values.view(pairs.shape)

    def eager(self, x):
        diagonal = torch.polar(x.new_full((), self.size), self.phases(x))
        states = torch.view_as_complex(self.hadamard(torch.view_as_real(diagonal)))
        return states if self.encoding == "iqp" else states.mul_(diagonal)

    def to_compile(self, x):
        phases = self.phases(x)
        diagonal = torch.stack((self.size * phases.cos(), self.size * phases.sin()), -1)
        states = self.hadamard(diagonal)
        return states if self.encoding == "iqp" else times(states, diagonal)

    @property
    def size(self):
        """The diagonal carries the normalisation: `qiskit-zz` applies it twice."""
        return 0.5 ** (self.qubits / (2 if self.encoding == "iqp" else 4))


def encoder(encoding, qubits, real, device):
    kinds = {"amplitude": Amplitude, "basis": Basis, "iqp": Layers, "qiskit-zz": Layers}
    return kinds.get(encoding, Product)(encoding, qubits, real, device)
