"""Arguments for every function of a lower-case module, made from the C declarations alone."""

import json
import re
import sys
from pathlib import Path

from codegen.model import Named, Pointer, pointee
from codegen.plan import plan_modules
from support import echo, recorder, surface
from support.echo import COUNT

WORKER = Path(recorder.__file__).with_name("echo_worker.py")
MODULES = {"nvml": ("nvml", "libnvidia-ml.so.1", "nvml", 7), "_v2.driver": ("driver", "libcuda.so.1", "cu", 0)}
UNVERSIONED = {
    "graph_get_edges": "_v2",
    "graph_node_get_dependencies": "_v2",
    "graph_node_get_dependent_nodes": "_v2",
    "graph_instantiate": "_with_flags",
    "memcpy_batch_async": "_v2",
}
FORMS = ("objects", "addresses", "lists")
# Arguments that are no C parameter, or that the function wants in one form. Keyed as `key` gives.
SPECIAL = {
    "device_get_conf_compute_gpu_attestation_report": {"nonce": "b'n' * 32"},
    "device_get_handle_by_uuidv": {"type": "1", "uuid": "b'u' * 40"},
    "device_read_prm_counters_v1": {"counters": "m.PRMCounter_v1(3)"},
    "device_read_write_prm_v1": {"indata": "b'abc'"},
    "device_set_dram_encryption_mode": {"dramencryption": "7701"},
    "device_set_hostname_v1": {"hostname": "'host'"},
    "device_set_power_management_limit_v2": {"powerscope": "1"},
    "device_set_temperature_threshold": {"temp": "7702"},
    "system_event_set_wait": {"buffersize": "3"},
    "coredump_set_attribute": {"value": "True"},
    "coredump_set_attribute_global": {"value": "True"},
    "device_get_p2p_atomic_capabilities": {"count": "1"},
    "launch_cooperative_kernel_multi_device": {"numdevices": "1"},
    "mem_batch_decompress_async": {"count": "1"},
    "memcpy_3d_batch_async_v2": {"numops": "1"},
    "memcpy_batch_async": {"attrs": "m.MemCpyAttributes_v1()", "attrsidxs": "numbers('Q')[:1]"},
    "signal_external_semaphores_async": {"numextsems": "1"},
    "wait_external_semaphores_async": {"numextsems": "1"},
    "logs_dump_to_file": {"iterator": "7700"},
    "mem_get_handle_for_address_range": {"handletype": "1"},
    "mem_range_get_attributes": {"datasizes": "[4, 8]", "attributes": "[1, 3]"},
    "pointer_get_attributes": {"attributes": "[1, 2, 6]"},
    "thread_exchange_stream_capture_mode": {"mode": "2"},
}
# How many bytes to log of a struct that the binding fills from such arguments.
LOGGED = {
    "device_get_handle_by_uuidv": 49,
    "device_set_hostname_v1": 4,
    "device_get_conf_compute_gpu_attestation_report": 44,
}


def key(name):
    return name.replace("_", "").lower()


def struct_bytes(model, record):
    """Give each plain number a value. Counts and pointers stay 0, and so does a version."""
    content = bytearray(record.size)
    for index, field in enumerate(record.fields):
        if model.is_integer(field.type) and not COUNT.match(field.name) and field.name != "version":
            content[field.offset] = index + 1
    return content.hex()


def argument(model, parameter, index, form, class_names):
    """Return an expression, and how many bytes the library can read through it."""
    ctype, target = parameter.type, pointee(parameter.type)
    if record := model.record(target or ctype):
        content, name = struct_bytes(model, record), class_names.get(record.tag.split()[-1])
        is_object = form != "addresses" and name
        return f"struct({name!r}, {content!r})" if is_object else f"memory({content!r})", record.size
    if target == Named("char", const=True):
        return {"objects": "'name'", "addresses": "memory('6100')", "lists": "b'name'"}[form], 0
    if target and parameter.name not in ("conn", "pStream"):  # those are handles, which the binding points at
        size = scalar.size if (scalar := model.scalar(target)) else 8
        is_number = model.is_integer(target) or model.enum(target) or isinstance(model.resolve(target), Pointer)
        if form == "addresses" or not is_number:
            return "memory()", 8
        return "[1, 2, 3, 4]" if form == "lists" else f"numbers({'Q' if size == 8 else 'I'!r})", 4 * size
    if target:
        return str(7700 + index), 8
    if enum := model.enum(ctype):
        return str(enum.members[min(1, len(enum.members) - 1)].value), 0
    if COUNT.match(parameter.name) or re.search("Granularity|Rank", parameter.name):
        return "4", 0
    scalar = model.scalar(ctype)
    return "7" if scalar and scalar.size == 1 else str(7700 + index), 0


def call_for(name, python_parameters, function, model, class_names, form):
    """Return the description of one call. `class_names` gives the Python name of each struct that has one."""
    taken, special = {key(parameter) for parameter in python_parameters}, SPECIAL.get(name, {})
    arguments, reads = {}, []
    for index, parameter in enumerate(function.signature.parameters):
        text, size = argument(model, parameter, index, form, class_names)
        is_given = key(parameter.name) in taken
        arguments |= {key(parameter.name): text} if is_given else {}
        if key(parameter.name) in special:
            size = 4 if model.scalar(pointee(parameter.type) or parameter.type) else 0
        reads.append(
            LOGGED[name]
            if name in LOGGED and model.record(pointee(parameter.type) or parameter.type)
            else size * is_given
        )
    return {"name": name, "arguments": arguments | special, "reads": reads, "echo_items": 2}


class Harness:
    """One module's echoing library, and the calls to it that NVIDIA's package accepts."""

    def __init__(self, module, models, libraries, folder, peer):
        library, file, prefix, too_small = MODULES[module]
        self.module, self.peer, model = module, peer, models[library]
        self.model, self.library, self.too_small, self.path = model, libraries[library], too_small, folder / file
        self.build()
        plan = next(plan for plan in plan_modules(model, libraries[library]) if plan.name == module)
        functions = {key(function.symbol.removeprefix(prefix)): function for function in model.functions.values()}
        theirs = surface.ask(str(peer), module, [])
        classes = {c_name: name for c_name, name in plan.python_names.items() if name in theirs}
        self.names = {name for name in theirs if "parameters" in theirs[name] and not name.startswith("check_status")}
        calls = [
            call_for(
                name, theirs[name]["parameters"], functions[key(name + UNVERSIONED.get(name, ""))], model, classes, form
            )
            for name in sorted(self.names)
            for form in FORMS
        ]
        distinct = list({json.dumps(call): call for call in calls}.values())
        # The peer takes each argument in only some of the forms.
        outcomes = self.run(distinct, peer)
        self.accepted = [call for call, outcome in zip(distinct, outcomes, strict=True) if outcome["received"]]
        # Those whose outcome can depend on the length of a list.
        self.listing = [
            call
            for call, outcome in zip(distinct, outcomes, strict=True)
            if outcome["received"] and (len(outcome["received"]) > 1 or not isinstance(outcome.get("result"), str))
        ]

    def build(self, *, quiet=False):
        """Compile the library. A quiet one keeps no log, for benchmarks."""
        bodies = echo.Echo(self.model, self.too_small)
        special = {function.symbol: bodies.body(function) for function in self.model.functions.values()}
        recorder.build(self.model, self.library, self.path, special=special, support=echo.SUPPORT + echo.QUIET * quiet)

    def run(self, calls, python=sys.executable):
        arguments = [self.module, str(self.path)]
        done = recorder.run(WORKER, self.path.parent, python=python, arguments=arguments, stdin=json.dumps(calls))
        return [json.loads(line) for line in done.stdout.splitlines()]
