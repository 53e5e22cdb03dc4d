"""Generate a C library that logs what arrives and answers every question, lists included.

It knows the C declarations and the protocols in CUDA's documentation, and nothing of the roles that the bindings gave
to parameters. A list has `echo_items` items, and gains `echo_growth` more after the first call.
"""

import re

from codegen.model import Array, Named, Pointer, is_const, is_named, pointee

SUPPORT = r"""
int echo_items, echo_growth;
#define FILL_TEXT(p, size) snprintf((char *)(p), size, "text%d", echo_items)
/* Arguments are given these values, which tells them from the leftovers in an output. */
#define SAY_IF_GIVEN(name, value) if ((value) >= 7700 && (value) < 7800) SAY(" %s=%d", name, (int)(value))
"""
QUIET = """
#undef SAY
#undef FILL_TEXT
#define SAY(...)
#define say_bytes(...)
#define pointer(...)
#define pattern(p, size, seed) memset(p, 0, (size) < 64 ? (size) : 64)
#define FILL_TEXT(p, size) (*(char *)(p) = 0)
#pragma GCC optimize("O2")
"""
COUNT = re.compile(
    r"(?i)(?!.*(link|^instanceCount|placementSize|groupSize|cperSize))(num|nb|.*count|.*size$|length|len$)"
)
# The functions that fill arrays whose length is another parameter.
LISTING = re.compile(
    r"HicVersion|GpuSet|GetDevices|NearestGpus|Supported\w+Clocks|Sessions|RunningProcesses|DeviceGetSamples|Pids"
    r"|RetiredPages(_v2)?$|ProcessUtilization$|VgpuUtilization$|DeviceGet\w+Vgpus|Placements(_v2)?$|Get(Gpu|Compute)Instances$"
    r"|Affinity(WithinScope)?$|GraphGet(Nodes|RootNodes|Edges)|GraphNodeGetDepend|Enumerate|CliqueInfo|ResourceSplit"
    r"|AtomicCapabilities"
)
NOT_LISTS = {"remainder", "remaining", "input", "sampleValType", "groupParams"}
# Arrays whose length is not a count of items.
LENGTHS = {
    "pBorderColor": "4",
    "pCudaDevices": "echo_items",
    "pstates": "size / 4",
    "location_out": "(size + summaryGranularity - 1) / summaryGranularity",
}


class Echo:
    """Writes the bodies of one library's functions."""

    def __init__(self, model, too_small):
        self.model, self.too_small = model, too_small

    def fill(self, place, ctype, seed, depth=0):
        """Yield the statements that give a value, and all that is in it, a known content."""
        model, resolved = self.model, self.model.resolve(ctype)
        if record := model.record(ctype):
            for index, field in enumerate(record.fields):
                inner = f"{place}.{field.name}"
                if model.is_integer(field.type) and COUNT.match(field.name):
                    yield f"{inner} = echo_items;"
                elif not (field.name == "version" and depth == 0) and not field.name.startswith("reserved"):
                    yield from self.fill(inner, field.type, f"{seed} + {index}", depth + 1)
        elif isinstance(resolved, Array) and is_named(resolved.element, "char"):
            yield f"FILL_TEXT({place}, sizeof {place});"
        elif isinstance(resolved, Array):
            yield f"for (int i{depth} = 0; i{depth} < {resolved.length or 0}; i{depth}++) {{"
            yield from (*self.fill(f"{place}[i{depth}]", resolved.element, f"{seed} + i{depth}", depth + 1), "}")
        elif enum := model.enum(ctype):
            yield f"{place} = {enum.members[min(1, len(enum.members) - 1)].value};"
        elif model.scalar(ctype):
            yield f"{place} = {seed};"
        elif isinstance(ctype, Named) or (depth == 0 and is_named(ctype.target, "void")):
            yield f"{place} = (void *)(uintptr_t)({seed});"
        elif depth == 0 and is_named(ctype.target, "char"):
            yield f'{place} = "text";'

    def fill_items(self, start, ctype, count, seed):
        yield f"if ({start}) for (size_t i = 0; i < ({count}); i++) {{"
        yield from (*self.fill(f"{start}[i]", ctype, f"{seed} + i"), "}")

    def answer_list(self, count, arrays, seed):
        """The protocol of a count that is the room going in, and the true number coming out."""
        yield f"size_t room = {arrays[0][0]} ? {count} : 0;"
        yield 'SAY("room for %d\\n", (int)room);'
        for start, ctype in arrays:
            if is_named(ctype, "char"):
                yield f"if (room >= 8) FILL_TEXT({start}, room);"
            elif is_named(ctype, "void"):
                yield f"if (room >= echo_items && {start}) memset({start}, 'x', echo_items);"
            else:
                yield from self.fill_items(start, ctype, "room < echo_items ? room : echo_items", seed)
        is_text = is_named(arrays[0][1], "char")
        wanted = "8" if is_text else "echo_items"
        if self.too_small:
            # Placements can be asked for their count alone.
            refused = f"{arrays[0][0]} && room < {wanted}" if arrays[0][0] == "placements" else f"room < {wanted}"
            yield f"{count} = {wanted}; if ({refused}) outcome = {self.too_small};"
        else:  # the driver fills what fits, and says how many that was
            yield f"{count} = {arrays[0][0]} && room < {wanted} ? room : {wanted};"

    def struct(self, name, ctype, seed):
        fields = self.model.record(ctype).fields
        counts = [f for f in fields if self.model.is_integer(f.type) and COUNT.match(f.name)]
        arrays = [(f"{name}->{f.name}", f.type.target) for f in fields if isinstance(f.type, Pointer)]
        if not (self.too_small and counts and arrays):
            yield from self.fill(f"(*{name})", ctype, seed)
            return
        count = f"{name}->{counts[0].name}"
        yield f"size_t given = {count};"
        yield from self.fill(f"(*{name})", ctype, seed)
        yield f"{count} = given;"
        if re.search("Request|CounterList|Telemetry", self.model.spell(ctype)):  # the caller chooses the length
            yield from self.fill_items(*arrays[0], "given", seed)
        else:
            yield from self.answer_list(count, arrays, seed)

    def log(self, parameter, index):
        name, ctype, model = parameter.name, parameter.type, self.model
        target, scalar = pointee(ctype), model.scalar(ctype)
        if model.record(ctype):
            yield f"say_bytes(&{name}, sizeof {name});"
        elif scalar:
            yield f'SAY("|%g", {name});' if scalar.floating else f'SAY("|%lld", (long long){name});'
        elif target == Named("char", const=True):
            yield f'SAY("|%s", {name});'
        else:
            yield f"pointer({index}, {name}, 1);"
            if record := target and model.record(target):
                yield f"if (IS_MEMORY({name}) && !recorder_reads[{index}]) {{"
                for field in record.fields:
                    if field.name == "version" and self.too_small:
                        yield f'SAY(" version=%x", {name}->version);'
                    elif model.scalar(field.type) or isinstance(model.resolve(field.type), Pointer):
                        yield f'SAY_IF_GIVEN("{field.name}", (uintptr_t){name}->{field.name});'
                yield "}"

    def outputs(self, function):
        model, parameters = self.model, function.signature.parameters
        written = {
            p.name: pointee(p.type)
            for p in parameters
            if pointee(p.type)
            and not is_const(pointee(p.type))
            and (
                model.scalar(pointee(p.type))
                or model.record(pointee(p.type))
                or pointee(model.resolve(pointee(p.type)))
            )
        }
        for name in ("conn", "pStream") if "EGL" in function.name and "Connect" not in function.name else ():
            written.pop(name, None)  # the caller's own handles
        counts = [p for p in parameters if model.is_integer(pointee(p.type) or p.type) and COUNT.match(p.name)]
        texts = [(name, ctype) for name, ctype in written.items() if is_named(ctype, "char")]
        if counts and (texts or LISTING.search(function.name)):
            count = counts[0].name
            arrays = texts or [(name, ctype) for name, ctype in written.items() if name not in {count, *NOT_LISTS}]
            if count in written:
                yield from self.answer_list(f"*{count}", arrays, 50)
                del written[count]
            elif texts:
                yield f"FILL_TEXT({texts[0][0]}, {count});"
            else:
                yield from self.fill_items(*arrays[0], count, 50)
            written = {name: ctype for name, ctype in written.items() if name not in dict(arrays)}
        for index, (name, ctype) in enumerate(written.items()):
            yield f"if (IS_MEMORY({name})) {{"
            if name in LENGTHS:
                yield from self.fill_items(name, ctype, LENGTHS[name], 50)
            elif is_named(ctype, "char"):
                yield f"memset({name}, 0, 8); FILL_TEXT({name}, 8);"  # a LUID, all of which is read
            elif model.record(ctype):
                yield from self.struct(name, ctype, 10 * index + 10)
            elif isinstance(ctype, Pointer) and isinstance(ctype.target, Named) and ctype.target.name in model.typedefs:
                yield f"pattern(owned, sizeof owned, 7); *{name} = (void *)owned;"
            elif name == "cubinOut":
                yield '*cubinOut = "a cubin";'
            elif name == "data" and isinstance(ctype, Pointer):
                yield "for (int i = 0; i < numAttributes; i++) pattern(data[i], 4, 1);"
            elif model.is_integer(ctype) and COUNT.match(name):
                yield f"*{name} = echo_items;"
            else:
                yield from self.fill(f"(*{name})", ctype, 10 * index + 10)
            yield "}"
        for index, parameter in enumerate(parameters):
            if parameter.type == Pointer(Named("void")):
                yield f"if (IS_MEMORY({parameter.name}) && !recorder_reads[{index}]) pattern({parameter.name}, 4, 1);"

    def body(self, function):
        """Return the C statements of one function."""
        lines = [f'int outcome = 0; SAY("{function.symbol}");']
        for index, parameter in enumerate(function.signature.parameters):
            lines += self.log(parameter, index)
        lines += ['SAY("\\n");']
        if isinstance(function.signature.result, Pointer):
            return "\n".join([*lines, 'return "text";'])
        lines += ["if (recorder_status) return recorder_status;", *self.outputs(function)]
        return "\n".join([*lines, "echo_items += echo_growth, echo_growth = 0;", "return outcome;"])
