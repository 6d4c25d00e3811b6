"""Results, and the protocols through which other libraries see them without a copy."""

import math
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core
from ._errors import InvalidArgumentError

DLPACK_CPU = (1, 0)


class Tensor(_core.Tensor):
    """A row-major result in the pool or in host memory, and an operand for further calls.

    Its memory is reused once the tensor and all views of it are gone.
    """

    __slots__ = ("__weakref__", "_lent")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout()[0]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._layout()[1])

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def device(self) -> str:
        """Where views of it lie: "cpu" or "cuda:N"."""
        device = self.__dlpack_device__()
        return "cpu" if device == DLPACK_CPU else f"cuda:{device[1]}"

    @property
    def mT(self) -> "TransposedTensor":
        """An operand that stands for this tensor with its last two axes swapped. No copy."""
        if self.ndim < 2:
            raise InvalidArgumentError(
                f"the tensor has shape {list(self.shape)}; mT needs two axes"
            )
        return TransposedTensor(self)

    def numpy(self) -> NDArray[Any]:
        """A writable view of a host tensor, or a copy of one on the GPU."""
        return np.asarray(_HostMemory(self._to_host()))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self.device != "cpu":
            raise InvalidArgumentError(f"copy is False, but the tensor is on {self.device}")
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._layout()[2]

    def __dlpack__(
        self,
        stream: Any = None,
        *,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A new DLPack capsule. The values are already complete on every stream."""
        device = self.__dlpack_device__()
        wanted = device if dl_device is None else tuple(dl_device)
        if wanted == device and not copy:
            return self._export()
        if wanted != DLPACK_CPU or copy is False:
            raise BufferError(f"a tensor on {self.device} can be shared there or copied to the CPU")
        return (self.numpy().copy() if wanted == device else self.numpy()).__dlpack__()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.device == "cpu":
            raise AttributeError("a tensor in host memory has no __cuda_array_interface__")
        # Consumers of this protocol hold only this object, so its memory has to outlast release().
        self._lent = self._retain()
        return _array_interface(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-D tensor has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __eq__(self, other: object) -> Any:
        """Compares values as NumPy does, so that `hamming(a, b) == 0` means what it says."""
        return self.numpy() == other

    def __ne__(self, other: object) -> Any:
        return self.numpy() != other

    def __hash__(self) -> int:
        return id(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a qenc.Tensor cannot be pickled or copied; use its numpy()")

    def __repr__(self) -> str:
        try:
            return f"<qenc.Tensor {self.dtype} {list(self.shape)} on {self.device}>"
        except InvalidArgumentError:
            return "<qenc.Tensor, released>"


class TransposedTensor:
    """What `Tensor.mT` gives. Its own `mT` is the tensor again."""

    def __init__(self, tensor: Tensor) -> None:
        self.mT = tensor._retain()
        self.shape = (*tensor.shape[:-2], tensor.shape[-1], tensor.shape[-2])
        self.dtype = tensor.dtype

    def numpy(self) -> NDArray[Any]:
        return self.mT.numpy().swapaxes(-1, -2)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.mT.__array__(dtype, copy).swapaxes(-1, -2)


class _HostMemory:
    """The base of a NumPy view. It has a reference of its own, which nobody can release."""

    __slots__ = ("__array_interface__", "_tensor")

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        self.__array_interface__ = _array_interface(tensor)


def _array_interface(tensor: Tensor) -> dict[str, Any]:
    shape, dtype, _ = tensor._layout()
    return {
        "version": 3,
        "shape": shape,
        "typestr": np.dtype(dtype).str,
        "strides": None,
        "data": (tensor._address(), False),
    }
