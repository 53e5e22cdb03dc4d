"""Where the differential test tries its values in `nvml`, `_v2.driver`, `cufile` and `nvfatbin`."""

from codegen.plan import declarations as d
from codegen.plan import plan_modules
from codegen.plan.members import StructPlan

# One row for each kind of parameter, in the form of differential_sites.WRITTEN_OUT. `memory` is an address.
PLAIN_PARAMETERS = [
    ("_v2.driver", "m.ctx_set_cache_config(X)", "m.FuncCache(2)", []),
    ("_v2.driver", "m.ctx_set_flags(X)", "2", []),
    ("_v2.driver", "m.array_destroy(X)", "2", []),
    ("_v2.driver", "m.ipc_close_mem_handle(X)", "2", []),
    ("_v2.driver", "m.memset_d8_v2(2, X, 2)", "2", []),
    ("_v2.driver", "m.memset_d16_v2(2, X, 2)", "2", []),
    ("_v2.driver", "m.tex_ref_set_mipmap_level_bias(2, X)", "2.5", []),
    ("_v2.driver", "m.thread_exchange_stream_capture_mode(X)", "2", [1]),
    ("_v2.driver", "m.logs_dump_to_file(X, b'ab', 0)", "2", [1]),
    ("_v2.driver", "m.egl_stream_consumer_disconnect(X)", "2", [1]),
    ("_v2.driver", "m.device_get_by_pci_bus_id(X)", "b'ab'", [], [1]),
    ("_v2.driver", "m.module_load_data(X)", "b'ab'", [0, 2], [1]),
    ("_v2.driver", "m.mem_free_host(X)", "memory", [1]),
    ("_v2.driver", "m.memcpy_htod_v2(2, X, 2)", "b'ab'", [0, 2]),
    ("_v2.driver", "m.memcpy_dtoh_v2(X, 2, 2)", "bytearray(b'ab')", [2]),
    ("_v2.driver", "m.device_get_nv_sci_sync_attributes(X, 0, 0)", "memory", [1]),
    ("_v2.driver", "m.memcpy_2d_v2(X)", "m.MemCpy2d_v2()", [1]),
    ("_v2.driver", "m.ipc_open_event_handle(X)", "m.IpcEventHandle_v1()", [], [1]),
    ("_v2.driver", "m.dev_resource_generate_desc(X, 1)", "m.DevResource_v1(2)", [0, 1], [1]),
    ("_v2.driver", "m.mem_discard_batch_async(X, memory, 1, 0, 0)", "memory", [1, 1]),
    ("_v2.driver", "m.graphics_map_resources(1, X, 0)", "[2, 3]", [0, 1]),
    ("_v2.driver", "m.link_create_v2(1, memory, X)", "memory", [0, 1, 1], [0, 0, 0, 1]),
    ("_v2.driver", "m.tex_ref_set_border_color(2, X)", "memory", [0, 1]),
    ("_v2.driver", "m.launch_kernel(2, 1, 1, 1, 1, 1, 1, 0, 0, X, 0)", "memory", []),
    ("_v2.driver", "m.launch_host_func(2, X, 0)", "2", []),
    ("_v2.driver", "m.launch_host_func(2, 2, X)", "2", []),
    ("_v2.driver", "m.coredump_set_attribute(1, X)", "True", [0, 1, 1]),
    ("nvml", "m.init_with_flags(X)", "2", []),
    ("nvml", "m.error_string(X)", "m.Return(2)", []),
    ("nvml", "m.compute_instance_destroy(X)", "2", []),
    ("nvml", "m.device_get_handle_by_serial(X)", "'ab'", [], [0, 1]),
    ("nvml", "m.device_set_dram_encryption_mode(2, X)", "1", [0, 1]),
    ("nvml", "m.device_set_power_management_limit_v2(2, 1, X)", "2", []),
    ("nvml", "m.system_set_conf_compute_key_rotation_threshold_info(X)", "2", []),
    ("nvml", "m.device_set_hostname_v1(2, X)", "'ab'", []),
    ("nvml", "m.device_get_conf_compute_gpu_attestation_report(2, X).nonce", "b'ab' * 16", []),
    ("nvml", "m.device_set_temperature_threshold(2, 0, X)", "2", [0, 0, 1]),
    ("nvml", "m.device_discover_gpus(X)", "m.PciInfo()", [1]),
    ("nvml", "len(m.device_get_cpu_affinity(2, X))", "2", []),
    ("nvml", "m.device_get_field_values(2, X).field_id", "[2, 3]", []),
    ("nvml", "m.device_clear_field_values(2, X)", "m.FieldValue(2)", []),
    ("nvml", "m.check_status(X)", "0", []),
    ("nvml", "len(m.ProcessInfo(X))", "2", []),
    ("nvml", "m.ProcessInfo.from_buffer(bytearray(range(72)))[X]", "2", []),
    ("nvml", "m.Memory.from_buffer(X)", "bytearray(b'ab' * 12)", []),
    ("nvml", "m.ProcessInfo.from_buffer(X)", "bytearray(b'ab' * 24)", []),
    ("nvml", "m.ProcessInfo.from_data(X)", "np.zeros(2, m.process_info_dtype)", []),
    ("nvml", "m.ProcessInfo.from_ptr(X).ptr", "memory", []),
    ("nvml", "m.Memory() == X", "m.Memory()", []),
    ("nvml", "assigned(lambda: m.ProcessInfo(2), 'pid', X)", "[2, 3]", []),
    ("cufile", "m.driver_set_poll_mode(X, 2)", "True", []),
    ("cufile", "m.handle_register(X)", "memory", [0, 1], [1]),
    ("cufile", "m.buf_register(X, 2, 0)", "memory", [2]),
    ("cufile", "m.set_parameter_string(0, X)", "memory", []),
    ("cufile", "m.batch_io_get_status(2, 0, X, memory, 0)", "memory", [0, 0, 1]),
    ("cufile", "m.get_parameter_posix_pool_slab_array(X, memory, 1)", "memory", [1]),
    ("nvfatbin", "m.get_error_string(X)", "m.Result(2)", []),
    ("nvfatbin", "m.create(X, 2)", "['ab', 'cd']", []),
    ("nvfatbin", "m.add_reloc(X, b'ab', 2)", "2", [0, 2]),
    ("nvfatbin", "m.add_reloc(2, X, 2)", "b'ab'", [0, 2]),
    ("nvfatbin", "m.add_index(2, b'ab', 2, X)", "'ab'", []),
    ("nvfatbin", "m.get(2, X)", "bytearray(b'ab' * 4)", [0, 2]),
]
# Fields whose size or sign NVIDIA's package has wrong.
UNLIKE = ("ul_val", "compatibility_limit_code", "address_mode", "opaque")


def kind_of(kind):
    """Kinds that differ only in a name or a length are converted alike."""
    if isinstance(kind, d.Items):
        return kind_of(kind.item), kind.length is None, kind.count is None, kind.as_bytes
    if isinstance(kind, d.FixedBytes):
        return kind.form
    return kind if isinstance(kind, d.Number) else type(kind)


def usual_value(struct, field):
    kind = field.kind
    if isinstance(kind, d.Items):
        length = 2 if kind.count or kind.length is None else kind.length
        return f"m.{kind.item.name}({length})" if isinstance(kind.item, d.StructClass) else f"[2] * {length}"
    if isinstance(kind, d.FixedBytes):
        return (
            "'ab'"
            if kind.form == "str" and struct.form == "PlainStruct"
            else f"[97] * {kind.size}"
            if struct.form != "PlainStruct"
            else f"b'a' * {kind.size}"
        )
    return f"m.{struct.name}().{field.name}" if isinstance(kind, d.StructClass | d.Text) else "2"


def plain_fields(model, library, surfaces):
    """Yield the kind and the row of each field that NVIDIA's package has. `surfaces` gives its names, by module."""
    for plan in (plan for plan in plan_modules(model, library) if plan.name in surfaces):
        for struct in (member for member in plan.members if isinstance(member, StructPlan)):
            for field in struct.fields:
                if field.name in surfaces[plan.name].get(struct.name, ()) and field.name not in UNLIKE:
                    code = f"assigned(m.{struct.name}, {field.name!r}, X)"
                    # It leaves stray bytes after text, so only what is read back can be compared.
                    code += "[1]" * (isinstance(field.kind, d.FixedBytes) and field.kind.form == "str")
                    yield (plan.name, struct.form, kind_of(field.kind)), (plan.name, code, usual_value(struct, field))
