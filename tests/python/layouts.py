"""Random strided operands, sent from the host or held in the pool."""

import itertools
from dataclasses import dataclass

import numpy as np

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]


@dataclass
class Operand:
    base: np.ndarray  # 1-D and packed
    values: np.ndarray  # a view of it

    def forms(self, client):
        """As sent, as a tensor, and as the same strided view of a tensor that holds the base."""
        yield self.values
        yield client.put(self.values)
        tensor = client.put(self.base)
        shape, strides = self.values.shape, self.values.strides
        offset = self.values.ctypes.data - self.base.ctypes.data
        if tensor.device == "cpu":
            yield np.ndarray(shape, self.base.dtype, tensor.numpy(), offset, strides)
        elif min(strides, default=0) >= 0:  # PyTorch has no negative strides
            import torch

            size = self.base.itemsize
            strides = [stride // size for stride in strides]
            yield torch.from_dlpack(tensor).as_strided(shape, strides, offset // size)


def random_shape(rng, most_elements=5000):
    ndim = rng.integers(9 if rng.random() < 0.3 else 4)
    sizes = [1, 2, 3] if ndim > 4 else [1, 2, 3, 7, 32, 65, 300, 1025]
    shape = []
    for size in rng.choice(sizes, ndim).tolist():
        shape.append(size if size * np.prod(shape) <= most_elements else 1)
    return tuple(shape)


def random_axes(rng, ndim):
    """None, or any axes in any order, some counted from the end."""
    if rng.random() < 0.2:
        return None
    axes = rng.permutation(ndim)[: rng.integers(ndim + 1)]
    return tuple((axes - ndim * rng.integers(2, size=len(axes))).tolist())


def random_operand(rng, shape, make_values, repeats=True):
    """Axes lie in any order, with gaps, backwards or repeated. make_values takes a count."""
    strides = [0] * len(shape)
    extent, origin = 1, 0
    for axis in rng.permutation(len(shape)) if rng.random() < 0.5 else range(len(shape))[::-1]:
        stride = extent + (rng.random() < 0.2)
        stride *= not (repeats and rng.random() < 0.1)
        backwards = rng.random() < 0.15
        strides[axis] = -stride if backwards else stride
        origin += backwards * stride * (shape[axis] - 1)
        extent += stride * (shape[axis] - 1)
    base = make_values(extent)
    size = base.itemsize
    strides = [stride * size for stride in strides]
    return Operand(base, np.ndarray(shape, base.dtype, base, origin * size, strides))


def seeded(name, *choices, rounds):
    """Each combination `rounds` times, with a generator that no other test shares."""
    for index, combination in enumerate(list(itertools.product(*choices)) * rounds):
        yield np.random.default_rng([index, *name.encode()]), *combination
