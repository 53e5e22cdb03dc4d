# Structs and unions: a class per C type, made from its field table.

@cython.final
cdef class StructKind(Kind):
    cdef object cls
    cdef object root  # the base class that arguments must be instances of
    cdef tuple fields
    cdef dict defaults
    cdef bytes mask  # 0 for padding
    cdef list length_rules  # of its own pointer fields and those of the structs inside it

    cdef Struct require(self, value):
        if not is_instance(value, self.root):
            raise TypeError(f"expected {self.describe()}, not {type_name(value)}")
        return (<Struct>value).ready()

    cdef inline Struct at(self, Storage storage, char* where):
        cdef Struct made = <Struct>allocate(self.cls)
        made.storage = storage
        made.where = where
        return made

    cdef inline Struct new(self):
        cdef Storage storage = new_storage(1, self.size, self.alignment)
        return self.at(storage, storage.pointer)

    cdef int assign(self, Storage owner, char* where, value, field) except -1:
        cdef Struct source = self.require(value)
        return owner.copy_in(where, source.storage, source.where, self.size)

    cdef bint store_item_quickly(self, char* where, value) noexcept:
        if class_of(value) != <PyObject*>self.cls or not (<Struct>value).is_plain():
            return False
        memcpy(where, (<Struct>value).where, self.size)
        return True

    cdef object load(self, const char* where):
        cdef Struct copy = self.new()
        memcpy(copy.where, where, self.size)
        return copy

    cdef object read(self, Storage owner, char* where):
        cdef Struct copy = self.new()
        copy.storage.copy_in(copy.where, owner, where, self.size)
        return copy

    cdef object view(self, Storage owner, char* where):
        return self.at(owner, where)

    cdef bint can_own(self) except -1:
        return any([(<Field>field).kind.can_own() for field in self.fields])

    cdef str describe(self):
        return self.cls.__name__

    cdef str show(self, Storage owner, char* where):
        cdef Field field
        lines = []
        for field in self.fields:
            if field.name.startswith(("reserved", "_")):
                continue
            text = field.kind.show(owner, where + field.offset)
            if isinstance(field.kind, StructKind):
                lines += [f"{field.name} :"] + ["    " + line for line in text.splitlines()]
            else:
                lines.append(f"{field.name} : {text}")
        return "\n".join(lines)

    cdef int check(self, Storage owner, char* where) except -1:
        """Before the library sees the struct: is everything that was assigned to its pointers long enough?"""
        cdef LengthRule rule
        if owner.kept is not None:
            with cython.critical_section(owner):
                for rule in self.length_rules:
                    rule.check(owner, where)
        return 0

    cdef int mark_fields(self, char* mask) except -1:
        cdef Field field
        for field in self.fields:
            if isinstance(field.kind, StructKind):
                (<StructKind>field.kind).mark_fields(mask + field.offset)
            else:
                memset(mask + field.offset, 0xFF, field.kind.size)
        return 0

    cdef tuple content(self, Storage owner, char* where):
        """Return what equality compares: the bytes without padding, and assigned lists in place of their addresses."""
        cdef Storage bits = new_storage(self.size, 1)
        cdef Py_ssize_t i
        with cython.critical_section(self):
            if self.mask is None:
                self.mark_fields(bits.pointer)
                self.mask = bits.pointer[:self.size]
        with cython.critical_section(owner):
            for i in range(self.size):
                bits.pointer[i] = where[i] & PyBytes_AS_STRING(self.mask)[i]
            pointees = owner.pointees_in(where, self.size)
        lists = {}
        for i, pointee in pointees.items():
            if isinstance(pointee, Storage) and (<Storage>pointee).item is not None:
                lists[i] = items_in(<Storage>pointee, owner)
                memset(bits.pointer + i, 0, sizeof(void*))
        return bits.pointer[:self.size], lists


@cython.no_gc
cdef class Struct:
    """A C struct or union: zeroed memory of its own, or a view of memory at ``_ptr``."""

    cdef char* where
    cdef Storage storage
    cdef dict views

    def __init__(self, _ptr=0, **fields):
        cdef StructKind kind = kind_for(type(self))
        cdef Field field
        if _ptr:
            self.point_at(foreign_address(_ptr))
        self.ready()
        # Callables first, since a callback decides what its user data may be.
        for name, value in sorted(fields.items(), key=lambda item: not callable(item[1])):
            for field in kind.fields:
                if field.name == name:
                    field.write(self, value)
                    break
            else:
                listed = ", ".join([field.name for field in kind.fields])
                raise TypeError(f"{type_name(self)} has no field {name!r}. Its fields are: {listed}")

    @cython.final
    cdef int point_at(self, char* address) except -1:
        if self.where != NULL:
            raise TypeError(f"this {type_name(self)} already has its memory")
        self.storage = Storage.__new__(Storage)
        self.where = self.storage.pointer = address
        return 0

    @cython.final
    cdef inline Struct ready(self):
        # Memory comes on first use, so that a subclass whose __init__ does not call ours still has some.
        if load_entry(<PyObject**>&self.where) == NULL:
            self.allocate_memory()
        return self

    @cython.final
    cdef inline bint is_plain(self) noexcept:
        """Say whether it has its memory, and no pointer that keeps something alive or needs a check."""
        return self.where != NULL and self.storage.kept is None

    @cython.final
    cdef int allocate_memory(self) except -1:
        cdef StructKind kind = kind_for(type(self))
        cdef Storage storage = new_storage(1, kind.size, kind.alignment)
        with cython.critical_section(self):
            if self.where != NULL:
                return 0
            self.storage = storage
            store_entry(<PyObject**>&self.where, <PyObject*>storage.pointer)
        if kind.defaults:
            for name, value in kind.defaults.items():
                setattr(self, name, type(getattr(self, name))(**value) if isinstance(value, dict) else value)
        return 0

    @cython.final
    cdef int move(self, Storage storage, char* where) except -1:
        """Follow the struct's bytes to another place, along with the views of its fields."""
        cdef Field field
        with cython.critical_section(self):
            # The old storage goes outside the section, since that can run any code.
            _earlier, views = self.storage, self.views
            self.storage = storage
            store_entry(<PyObject**>&self.where, <PyObject*>where)
        # By offset, not by the distance moved: another thread may just have made a view of either place.
        for field in (<StructKind>kind_for(type(self))).fields if views else ():
            view = views.get(field.name)
            if isinstance(view, Struct):
                (<Struct>view).move(storage, where + field.offset)
            elif isinstance(view, Handle):
                (<Handle>view).owner, (<Handle>view).where = storage, where + field.offset
            elif isinstance(view, FieldList):
                (<FieldList>view).move(storage, where + field.offset)
        return 0

    @cython.final
    cdef Pointee hold(self):
        cdef Reference pointee = Reference.__new__(Reference)
        pointee.target = self.ready()
        pointee.pointer = self.where
        pointee.length = kind_for(type(self)).size
        return pointee

    def getPtr(self):
        """Return the struct's address."""
        return <uintptr_t>self.ready().where

    def __repr__(self):
        self.ready()
        return kind_for(type(self)).show(self.storage, self.where)

    def __eq__(self, other):
        cdef StructKind kind = kind_for(type(self))
        if not is_instance(other, kind.root):
            # NumPy would go on to compare the struct's bytes.
            return False if PyObject_CheckBuffer(other) else NotImplemented
        cdef Struct left = self.ready(), right = (<Struct>other).ready()
        return kind.content(left.storage, left.where) == kind.content(right.storage, right.where)

    def __hash__(self):
        # Structs have always been usable as keys. They are mutable, so nothing but the type can go into the hash.
        return hash((<StructKind>kind_for(type(self))).root)

    def __copy__(self):
        cdef Struct copy = (<Struct>allocate(type(self))).ready()
        self.ready()
        copy.storage.copy_in(copy.where, self.storage, self.where, kind_for(type(self)).size)
        if hasattr(self, "__dict__"):
            vars(copy).update(vars(self))
        return copy

    def __deepcopy__(self, memo):
        return self.__copy__()

    def __reduce__(self):
        raise TypeError(f"a {type_name(self)} can hold addresses, so it cannot be pickled. Send its fields instead.")


@cython.final
@cython.no_gc
cdef class Reference(Pointee):
    """A pointer into a Python object."""

    cdef object target


cdef object construct_struct(cls, PyObject** arguments, size_t flagged_count, PyObject* keywords):
    if keywords != NULL or PyVectorcall_NARGS(flagged_count) != 0:
        return construct_slowly(cls, arguments, flagged_count, keywords)
    cdef StructKind kind = <StructKind>(<BoundClass>cls).kind
    return kind.new() if kind.defaults is None else (<Struct>allocate(cls)).ready()


cdef object new_struct_class(str name, dict namespace, base, StructKind kind):
    cdef BoundClass cls = BoundClass(name, (base,), namespace)
    kind.cls = cls
    kind.root = cls if cls.kind is None else (<StructKind>cls.kind).root
    cls.kind = kind
    set_constructor(cls, <void*>construct_struct)
    make_light(cls)
    make_immortal(cls)
    return cls
