# The exceptions of the lower-case modules.

class StatusError(Exception):
    """A failure of a function in a lower-case module. `status` is the library's code for it."""

    _details = None  # the enum of a second code, for a library whose status has one

    @cython.binding(True)
    def __init__(self, status, cu_err=None):
        self.status = status
        name = member_for(self._statuses, status).name
        text = self._text.format(name=name, code=int(status), text=self._explanation(name))
        if self._details is not None:
            self.cuda_error = cu_err
            if cu_err is not None:
                text += f"; CUDA status: {member_for(self._details, cu_err).name} ({int(cu_err)})"
        super().__init__(text)

    @cython.binding(True)
    def _explanation(self, name):
        if not self._explained_by:
            return ""
        try:
            return getattr(self._module, self._explained_by)(self.status)
        except RuntimeError:  # the library is not here, as where an exception is unpickled
            return name

    @cython.binding(True)
    def __reduce__(self):
        return type(self), (self.status,) if self._details is None else (self.status, self.cuda_error)

    @classmethod
    @cython.binding(True)
    def for_status(cls, status):
        """Make the exception for what a thunk returned."""
        if cls._details is None:
            name = cls._subclasses.get(status)
            return (cls if name is None else getattr(cls._module, name))(status)
        detail, code = divmod(status, 1 << STATUS_BITS)
        if detail not in (0, NO_DETAIL, FROM_ERRNO):
            return cls(code, detail)
        error = cls(code)
        if detail == FROM_ERRNO:
            error.args = (f"{strerror(code)} (errno {code})",)
        return error


cdef object status_checker(error, tuple tolerated, result):
    @cython.binding(True)
    def check(status):
        status = as_integer(status)
        if status != 0 and status not in tolerated:
            raise error.for_status(status)
        return result

    return check
