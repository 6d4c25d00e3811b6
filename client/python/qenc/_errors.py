"""One exception for each of the service's statuses."""

import importlib
from typing import Any, ClassVar


class Error(Exception):
    """The base of qenc's errors. `status` is the name of gRPC's status code."""

    status: ClassVar[str] = "UNKNOWN"


class CancelledError(Error):
    """The call was cancelled."""

    status = "CANCELLED"


class InvalidArgumentError(Error, ValueError):
    """Bad input. The message names the field, the value and the limit."""

    status = "INVALID_ARGUMENT"


class DeadlineExceededError(Error, TimeoutError):
    """The call's timeout ran out."""

    status = "DEADLINE_EXCEEDED"


class NotFoundError(Error, LookupError):
    """There is no such data set, tensor or file."""

    status = "NOT_FOUND"


class AlreadyExistsError(Error):
    """A data set has that name already."""

    status = "ALREADY_EXISTS"


class PermissionDeniedError(Error, PermissionError):
    """The caller may not use that socket, file or data."""

    status = "PERMISSION_DENIED"


class ResourceExhaustedError(Error):
    """The work does not fit the pool or the quota, and waiting will not help."""

    status = "RESOURCE_EXHAUSTED"


class FailedPreconditionError(Error):
    """The client is closed, or this process was forked."""

    status = "FAILED_PRECONDITION"


class BusyError(Error):
    """The daemon stayed busy. The same call may succeed later."""

    status = "ABORTED"


class UnimplementedError(Error):
    """This daemon or back end cannot do that."""

    status = "UNIMPLEMENTED"


class InternalError(Error):
    """A fault in qenc or on the GPU."""

    status = "INTERNAL"


class UnavailableError(Error, ConnectionError):
    """There is no daemon, or it went away. The next call connects again."""

    status = "UNAVAILABLE"


class UnauthenticatedError(Error):
    """The daemon refused the token or certificate."""

    status = "UNAUTHENTICATED"


_BY_STATUS = {kind.status: kind for kind in Error.__subclasses__()}


class MissingFileError(NotFoundError, FileNotFoundError):
    """An input file does not exist."""


class MissingExtraError(Error, ImportError):
    """An optional dependency is not installed. The message has the command that installs it."""


def make_error(status: str, message: str) -> Error:
    return _BY_STATUS.get(status, Error)(message)


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        message = f"{purpose} needs {module} ({error}); run: pip install 'qenc[{extra}]'"
        raise MissingExtraError(message) from error
