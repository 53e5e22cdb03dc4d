# Remembering objects without keeping them alive.

@cython.final
cdef class WeakList:
    """Unlike a WeakSet, it runs no bytecode when an item goes."""

    def __cinit__(self):
        self.references = []

    cdef int add(self, item) except -1:
        reference = weakref.ref(item)
        with cython.critical_section(self):
            # At each power of two, which keeps the time linear.
            if len(self.references) & (len(self.references) - 1) == 0:
                self.references = [each for each in self.references if each() is not None]
            self.references.append(reference)
        return 0

    cdef list alive(self):
        with cython.critical_section(self):
            references = self.references[:]
        return [item for item in [each() for each in references] if item is not None]
