"""Apache Mahout QDP's engine on qenc: `from qenc.qdp import QdpEngine`."""

from typing import Any

import numpy as np

from ._client import default_client
from ._errors import Error
from ._operations import PATH_TYPES
from ._tensor import Tensor

__all__ = ["QdpEngine", "QdpError", "QuantumTensor"]

QuantumTensor = Tensor

_DTYPES = {"float32": "complex64", "float64": "complex128"}


class QdpError(Error, RuntimeError):
    """Any failure, as a RuntimeError. Its `__cause__` is qenc's own error."""


class QdpEngine:
    """Encodes on GPU `device_id`, through its daemon if one runs."""

    def __init__(self, device_id: int = 0, precision: str = "float32") -> None:
        if str(precision).lower() not in _DTYPES:
            raise QdpError(f"precision is {precision!r}; it must be 'float32' or 'float64'")
        self._dtype = _DTYPES[precision.lower()]
        try:
            self._client = default_client(device_id)
        except Error as error:
            raise QdpError(str(error)) from error

    def encode(self, data: Any, num_qubits: int, encoding_method: str = "amplitude") -> Tensor:
        """The states [rows, 2^num_qubits]. Flat data is one sample; a file's nulls are zeros."""
        options = {"nulls": "zero"} if isinstance(data, PATH_TYPES) else {}
        if isinstance(data, list | tuple) and data and np.isscalar(data[0]):
            data = [data]
        try:
            return self._client.encode(data, encoding_method, num_qubits, self._dtype, **options)
        except Error as error:
            raise QdpError(str(error)) from error
