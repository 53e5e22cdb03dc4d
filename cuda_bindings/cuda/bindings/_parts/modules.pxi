# A generated module is a table of declarations. Each is a Python expression, held as a C string and evaluated
# when its name is first used, so that importing costs next to nothing however large the API is.

@cython.binding(True)
def reduce_module(module):
    # cloudpickle sends modules by name, but knows them by their exact class.
    from importlib import import_module
    return import_module, (module.__name__,)


cdef object LazyModule = new_module_class()
LazyModule.__reduce__ = reduce_module


cdef class Module:
    """The lazy members of one generated module. Declarations call it ``this``."""

    def __init__(self, dict namespace, **siblings):
        self.namespace = namespace
        self.module_name = namespace["__name__"]
        self.members = {}
        # Its own copy, because modules are emptied at shutdown while destructors can still make calls.
        self.scope = dict(VOCABULARY, this=self, **siblings)

    cdef int attach(self, Declaration* declarations) except -1:
        self.declarations = declarations
        self.namespace["__getattr__"] = self._lookup
        self.namespace["__dir__"] = self._listing
        modules[self.module_name].__class__ = LazyModule
        return 0

    cdef void declare(self, const char* name, const char* text, const char* doc, Thunk thunk) noexcept:
        self.declarations[self.count] = Declaration(name, text, doc, thunk)
        self.count += 1

    cdef object member(self, str name):
        cdef bytes wanted = name.encode("utf-8", "replace")
        cdef Builder new
        if name in self.members:
            return self.members[name]
        for i in range(self.count):
            if strcmp(self.declarations[i].name, wanted) == 0:
                new = Builder.__new__(Builder)
                new.module, new.declaration, new.name = self, &self.declarations[i], name
                made = eval(<bytes>self.declarations[i].text, self.scope, {"new": new})
                # Another thread may have got there first, and there must be one class of each name.
                self.namespace[intern(name)] = made = self.members.setdefault(name, made)
                return made
        raise AttributeError(f"module {self.module_name!r} has no attribute {name!r}")

    def __getattr__(self, str name):
        return self.member(name)

    def _lookup(self, str name):
        return self._bound_names() if name == "__all__" else self.member(name)

    def _bound_names(self):
        # Star imports must not need NumPy, or trip over what is only declared to say why it is missing.
        return self._names_except((b"new.unbound(", b"dtype_of"))

    def _listing(self):
        return sorted({*self.namespace, *self._names_except((b"new.unbound(",))})

    def _names_except(self, tuple starts):
        texts = {self.declarations[i].name.decode(): <bytes>self.declarations[i].text for i in range(self.count)}
        return [name for name, text in texts.items() if not text.startswith(starts)]


@cython.final
cdef class Builder:
    """Makes the member that is being declared. Declarations call it ``new``."""

    cdef Module module
    cdef Declaration* declaration
    cdef str name

    cdef dict class_body(self):
        doc = self.declaration.doc.decode()
        return {"__module__": self.module.module_name, "__doc__": doc or None, "__slots__": ()}

    def enum(self, Integer layout, dict members):
        body = self.class_body()
        del body["__slots__"]  # members carry their name and doc
        body.update(members)
        return new_enum_class(self.name, body, layout)

    def handle(self, str family, base=PointerHandle, *, bint tracked=False):
        kind = TrackedHandle(family) if tracked else HandleKind(sizeof(void*), False)
        return new_handle_class(self.name, self.class_body(), base, kind, family)

    def integer_handle(self, Integer layout, str family=None):
        return new_handle_class(self.name, self.class_body(), Handle, HandleKind(layout.size, layout.is_signed), family)

    def struct(self, size, alignment, tuple fields, *, dict needs=None, dict defaults=None, dict setters=None,
               base=Struct):
        cdef StructKind kind = StructKind()
        cdef Field field
        kind.size, kind.alignment, kind.fields, kind.defaults = size, alignment, fields, defaults
        body = self.class_body()
        for field in fields:
            body[field.name] = field if base is Struct else PlainField(field)
        for name, (lists, count) in (setters or {}).items():
            body[name] = joint_setter(name, list(lists), count)
        cls = new_struct_class(self.name, body, base, kind)
        for field in fields:
            field.owner_class = cls
        kind.length_rules = length_rules_of(kind, needs or {})
        return cls

    def typedef(self, base):
        cdef StructKind kind = StructKind(), inherited = kind_of(base)
        kind.size, kind.alignment, kind.fields = inherited.size, inherited.alignment, inherited.fields
        kind.defaults, kind.length_rules = inherited.defaults, inherited.length_rules
        return new_struct_class(self.name, self.class_body(), base, kind)

    def function(self, *parameters, status=None, raises=None):
        cdef Function function = Function.__new__(Function)
        function.name, function.module_name = self.name, self.module.module_name
        function.thunk = self.declaration.thunk
        function.status = None if status is None else kind_of(status)
        function.error_for = None if raises is None else raises.for_status
        function.set_up((*parameters, OutputGuard()) if guards_outputs else parameters)
        function.definition.ml_name = self.declaration.name
        function.definition.ml_meth = <PyCFunction>call_function
        function.definition.ml_flags = METH_FASTCALL | METH_KEYWORDS
        function.definition.ml_doc = self.declaration.doc
        made = PyCFunction_NewEx(&function.definition, function, function.module_name)
        make_immortal(made)
        return made

    def error(self, statuses=None, dict subclasses=None, str text=None, *, base=None, explained_by="", details=None):
        body = self.class_body()
        if statuses is not None:
            body.update(_statuses=statuses, _subclasses=subclasses, _text=text, _module=self.module)
            body.update(_explained_by=explained_by, _details=details)
        return type(self.name, (base or StatusError,), body)

    def checker(self, error, tuple tolerated, result):
        check = status_checker(error, tolerated, result)
        check.__name__ = check.__qualname__ = self.name
        check.__module__, check.__doc__ = self.module.module_name, self.declaration.doc.decode()
        return check

    def placeholder(self):
        return type(self.name, (), self.class_body())

    def unbound(self, str reason):
        raise AttributeError(f"{self.module.module_name}.{self.name} is in the headers, but is not bound: {reason}")


@cython.binding(True)
def size_of(objType):
    """Return the size in bytes of the C type that a struct or handle class stands for."""
    if not isinstance(objType, BoundClass) or isinstance(objType, FastEnumMetaclass):
        raise TypeError(f"expected a struct or handle class, not {objType!r}")
    return kind_for(objType).size


cdef dict VOCABULARY = {
    "__builtins__": {},
    "size_of": size_of,
    "dtype_of": dtype_of,
    "float32": Real(4),
    "float64": Real(8),
}
for _size in (1, 2, 4, 8):
    VOCABULARY[f"int{8 * _size}"] = Integer(_size, True)
    VOCABULARY[f"uint{8 * _size}"] = Integer(_size, False)
for _class in (
    Address, BitField, CallbackField, Field, FixedArray, FixedBytes, Flag, Items, KernelArguments, ListPointer,
    OptionNumber, PlainHandle, RestOfBuffer, Signature, Text, TextOrAddress, TrackedHandle, UserDataField,
    PlainArray, PlainStruct, RecordArray,
    BorrowedArray, BorrowedList, ByValue, CallbackIn, CountAddress, CountOrItems, Destroyed, Embedded, FieldIn,
    FieldOut, Filled, Fixed, ImageIn, In, InArray, InList, InOut, InPlace, ItemCount, LengthFrom, LengthOf,
    OptionalInOut, OptionValues, Out, OutArray, OutBytes, OutList, OutStruct, Request, Returned, SelectedIn,
    SelectedOut, SelectedOutList, Sized, SizeOf, StructIn, UpdatedArray, UserData,
):
    VOCABULARY[_class.__name__] = _class
