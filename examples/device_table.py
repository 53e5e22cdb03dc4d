"""Print a table of devices and their processes from NVML, as nvidia-smi does."""

from cuda.bindings import nvml

MIB = 1 << 20


def if_supported(template, query, *arguments):
    """Devices differ in which sensors they have."""
    try:
        return template(query(*arguments))
    except nvml.NotSupportedError:
        return "N/A"


def describe(index, device):
    memory = nvml.device_get_memory_info_v2(device)
    return (
        index,
        nvml.device_get_name(device),
        nvml.device_get_pci_info_ext(device).bus_id,
        "{}.{}".format(*nvml.device_get_cuda_compute_capability(device)),
        f"{memory.used // MIB}MiB / {memory.total // MIB}MiB",
        if_supported(lambda rates: f"{rates.gpu}%", nvml.device_get_utilization_rates, device),
        if_supported(lambda milliwatts: f"{milliwatts // 1000}W", nvml.device_get_power_usage, device),
    )


def print_table(headings, rows):
    widths = [max(len(str(cell)) for cell in column) for column in zip(headings, *rows, strict=True)]
    rule = "+" + "+".join("-" * (width + 2) for width in widths) + "+"
    heading, *lines = ("| " + " | ".join(map(str.ljust, map(str, row), widths)) + " |" for row in (headings, *rows))
    print(rule, heading, rule, *lines, rule, sep="\n")


nvml.init_v2()
cuda_version = nvml.system_get_cuda_driver_version_v2()
print(f"Driver {nvml.system_get_driver_version()}, CUDA {cuda_version // 1000}.{cuda_version % 1000 // 10}")
devices = [nvml.device_get_handle_by_index_v2(index) for index in range(nvml.device_get_count_v2())]
print_table(
    ("GPU", "Name", "Bus ID", "Capability", "Memory", "Use", "Power"),
    [describe(index, device) for index, device in enumerate(devices)],
)
processes = [
    (index, process.pid, nvml.system_get_process_name(process.pid), f"{process.used_gpu_memory // MIB}MiB")
    for index, device in enumerate(devices)
    for process in nvml.device_get_compute_running_processes_v3(device)
]
if processes:
    print_table(("GPU", "PID", "Process", "Memory"), processes)
else:
    print("No running processes")
nvml.shutdown()
