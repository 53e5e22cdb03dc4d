"""For each function: arguments to call it with, what the recording library must then receive, and the result."""

import re
import struct
from dataclasses import dataclass, field

from codegen.model import Named, Pointer, pointee
from codegen.plan.conversions import Conversions
from codegen.plan.declarations import Reference
from codegen.plan.roles import roles_of
from codegen.plan.style import Style
from support.recorder import known_number, pattern

# NVIDIA's package takes one item for these, and ours also does.
SINGLE = re.compile(r"Graphics(Unm|M)apResources|MemBatchDecompress|MemGetLocationInfo")
# For each selector: a member, and the Python value of the bytes 01 02 03 04.
NUMBER = 0x04030201
SELECTORS = {
    "pointer_attribute": ("CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL", NUMBER),
    "mem_?pool_?attr": ("(CU_MEMPOOL_ATTR_REUSE_ALLOW_OPP|cudaMemPoolReuseAllowOpp).*", NUMBER),
    "graphmem": (".*Used_?Mem_?High", {"cuuint64_t": NUMBER}),
    "range_?attribute": (".*Read_?Mostly", NUMBER),
    "coredump": ("CU_COREDUMP_GENERATION_FLAGS", NUMBER),
    "allocationhandletype": (".*Posix.*", NUMBER),
    "rangehandletype": (".*_FD", NUMBER),
    "endpointipc": (".*_FABRIC", {"CUlogicalEndpointFabricHandle": "01020304" + "00" * 60}),
    "jit_?option": (".*Max_?Registers", None),
    "libraryoption": (".*Preserved", None),
}


@dataclass
class Case:
    name: str
    symbol: str
    roles: list
    arguments: dict = field(default_factory=dict)
    reads: list = field(default_factory=list)
    writes: list = field(default_factory=list)
    received: list = field(default_factory=list)
    outputs: list = field(default_factory=list)

    def call(self, **changes):
        arguments = self.arguments | changes.pop("arguments", {})
        return {"name": self.name, "arguments": arguments, "reads": self.reads, "writes": self.writes, **changes}


class CaseMaker:
    def __init__(self, model, library):
        self.model, self.library = model, library
        self.style = Style()
        self.types = Conversions(model, library, self.style)

    def class_of(self, ctype):
        kind = self.types.of(ctype)
        return kind.name if isinstance(kind, Reference) else None

    def size(self, ctype):
        sized = self.model.record(ctype) or self.model.scalar(ctype)
        return sized.size if sized else 8

    def selector(self, ctype):
        enum = self.model.enum(pointee(ctype) or ctype)
        name = self.types.class_name(enum.tag)
        wanted, value = next(entry for key, entry in SELECTORS.items() if re.search(key, name, re.IGNORECASE))
        return next(member for member in enum.members if re.fullmatch(wanted, member.name, re.IGNORECASE)), value

    def sample(self, ctype, seed, member=None):
        """Return a Python expression, and the C value as an int, a float or bytes."""
        cls, scalar = self.class_of(ctype), self.model.scalar(ctype)
        if self.model.record(ctype):
            return f"filled(m.{cls}, {seed})", pattern(self.size(ctype), seed)
        if enum := self.model.enum(ctype):
            member = member or enum.members[min(1, len(enum.members) - 1)]
            return f"m.{cls}.{member.name}", member.value
        if scalar and scalar.floating:
            return f"{seed}.5", seed + 0.5
        return (f"m.{cls}({seed})" if cls else str(seed)), seed

    def memory(self, ctype, values):
        def encode(value):
            if isinstance(value, float):
                return struct.pack("f" if self.size(ctype) == 4 else "d", value)
            return value if isinstance(value, bytes) else value.to_bytes(self.size(ctype), "little", signed=True)

        return "x" + b"".join(map(encode, values)).hex()

    def output(self, ctype, name, index, item=0):
        cls, scalar = self.class_of(ctype), self.model.scalar(ctype)
        if self.model.record(ctype):
            return {cls: pattern(self.size(ctype), index + item).hex()}
        if enum := self.model.enum(ctype):
            return {cls: enum.members[len(enum.members) // 2].value}
        if ctype == Pointer(Named("char", const=True)):
            return "text"
        number = known_number(name, index, item)
        return {cls: number} if cls else float(number) if scalar and scalar.floating else number

    def case(self, function):
        roles = roles_of(function, self.model, self.library)
        case = Case(function.name, function.symbol, roles)
        formulas = " ".join(str(r.options.get(key)) for r in roles for key in ("needs", "length"))
        selectors = {r.options.get("selector") for r in roles}
        sizes = {r.options.get("size") for r in roles}
        for index, role in enumerate(roles):
            name, ctype = role.parameter.name, role.parameter.type
            if alias := role.options.get("c_type"):
                ctype = Pointer(Named(alias)) if pointee(ctype) else Named(alias)
            seed = 4 if name in sizes else 2 if name in re.findall(r"\w+", formulas) else 20 + index
            if name == "count" and SINGLE.search(case.name):
                seed = 1
            member = self.selector(ctype)[0] if name in selectors else None
            expression, token, reads, writes, output = self.parameter(case, role, ctype, index, seed, member)
            if expression is not None:
                case.arguments[self.style.parameter_name(name)] = expression
            case.received.append(token)
            case.reads.append(reads)
            case.writes.append(writes)
            case.outputs += output
        return case

    def parameter(self, case, role, ctype, index, seed, member):
        """Return the argument, the recorded token, the items to read and to write, and the outputs."""
        target, name = pointee(ctype), role.parameter.name
        chosen = next((r.parameter.type for r in case.roles if r.parameter.name == role.options.get("selector")), None)
        match role.name:
            case "value":
                expression, value = self.sample(ctype, seed, member)
                return expression, "x" + value.hex() if isinstance(value, bytes) else f"{value:g}", 0, 0, []
            case "in_place" | "in_out":
                expression, value = self.sample(target, seed)
                outputs = [self.output(target, name, index)] if role.name == "in_out" else []
                return expression, self.memory(target, [value]), 1, len(outputs), outputs
            case "out" if target == Named("void"):
                return None, "x", 0, 1, [NUMBER]
            case "out":
                return None, "x", 0, 1, [self.output(target, name, index)]
            case "list":
                single = bool(SINGLE.search(case.name))
                count = 1 if single else 4 if role.options["needs"] == "4" else 2
                items = [self.sample(target, seed if seed == 4 else seed + i, member) for i in range(count)]
                text = items[0][0] if single else f"[{', '.join(expression for expression, _ in items)}]"
                return text, self.memory(target, [value for _, value in items]), count, 0, []
            case "out_list":
                count = 4 if role.options["length"] == "4" else 2
                return None, "x", 0, count, [[self.output(target, name, index, i) for i in range(count)]]
            case "borrowed_list":
                cls, size = self.class_of(target.target), self.size(target.target)
                items = [pattern(2 * size, 7)[i * size :][:size] for i in range(2)]
                is_struct = self.model.record(target.target)
                return None, "x", 0, 1, [[{cls: b.hex() if is_struct else int.from_bytes(b, "little")} for b in items]]
            case "out_text":
                return None, "x", 0, 1, ["r" if role.options.get("form") else "r\0"]
            case "text":
                return f"b'name{index}'", f"name{index}", 0, 0, []
            case "address" if role.options.get("needs") or role.options.get("written"):
                return "bytearray(b'ab' * 8)", "x6162", 2, 0, []
            case "selected_in":
                is_wide = self.selector(chosen)[1] != NUMBER
                return f"d.cuuint64_t({NUMBER})" if is_wide else str(NUMBER), "x01020304", 4, 0, []
            case "selected_out":
                return None, "x", 0, 1, [self.selector(chosen)[1]]
            case "selected_out_list":
                return None, "x", 0, 2, [[self.selector(chosen)[1]] * 2]
            case "size_of":
                return None, self.memory(target, [4]), 1, 0, []
            case "option_values":
                return "[31, 32]", self.memory(target, [31, 32]), 2, 0, []
        return str(4096 + index), str(4096 + index), 0, 0, []  # any other pointer, as an integer address
