"""Misuse of virtual memory."""

from probe import statuses
from probe.objects import FILE_DESCRIPTOR, MIB, PINNED, device, pageable, twice
from support.device import cu, on_device, require_attribute, struct

PAGE = 2 * MIB


def physical(size=PAGE, **properties):
    require_attribute("VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED")
    usual = {"type": PINNED, "location": on_device()}
    return cu.cuMemCreate(size, struct(cu.CUmemAllocationProp, **usual | properties), 0)


def reserved(size=PAGE, alignment=0):
    return int(cu.cuMemAddressReserve(size, alignment, 0, 0))


def mapped(size=PAGE):
    address = reserved(size)
    cu.cuMemMap(address, size, 0, physical(size), 0)
    return address


def allow(address, count=1):
    access = struct(cu.CUmemAccessDesc, location=on_device(), flags=cu.CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
    cu.cuMemSetAccess(address, PAGE, [access], count)


QUESTIONS = statuses({
    "creating nothing": lambda: physical(0),
    "creating part of a page": lambda: physical(PAGE + 1),
    "creating memory of no type": lambda: physical(type=0),
    "creating memory on no device": lambda: physical(location=on_device(99)),
    "reserving nothing": lambda: reserved(0),
    "reserving one byte": lambda: reserved(1),
    "reserving 4 KiB": lambda: reserved(4096),
    "an alignment that is no power of two": lambda: reserved(alignment=3 * PAGE),
    "freeing part of a reservation": lambda: cu.cuMemAddressFree(reserved(2 * PAGE), PAGE),
    "freeing a reservation twice": lambda: twice(cu.cuMemAddressFree, reserved(), PAGE),
    "freeing what is mapped": lambda: cu.cuMemAddressFree(mapped(), PAGE),
    "freeing a mapping as an allocation": lambda: cu.cuMemFree(mapped()),
    "mapping from an offset": lambda: cu.cuMemMap(reserved(), PAGE, PAGE, physical(2 * PAGE), 0),
    "mapping more than there is": lambda: cu.cuMemMap(reserved(2 * PAGE), 2 * PAGE, 0, physical(), 0),
    "mapping less than there is": lambda: cu.cuMemMap(reserved(), PAGE, 0, physical(2 * PAGE), 0),
    "mapping where nothing is reserved": lambda: cu.cuMemMap(PAGE, PAGE, 0, physical(), 0),
    "mapping over a mapping": lambda: cu.cuMemMap(mapped(), PAGE, 0, physical(), 0),
    "unmapping half": lambda: cu.cuMemUnmap(mapped(2 * PAGE), PAGE),
    "unmapping what is not mapped": lambda: cu.cuMemUnmap(reserved(), PAGE),
    "access to what is not mapped": lambda: allow(reserved()),
    "access for nobody": lambda: allow(mapped(), 0),
    "copying without access": lambda: cu.cuMemcpyDtoH(pageable(), mapped(), 4),
    "the handle of plain memory": lambda: cu.cuMemRetainAllocationHandle(device()),
    "exporting private memory": lambda: cu.cuMemExportToShareableHandle(physical(), FILE_DESCRIPTOR, 0),
    "importing a Windows handle": lambda: cu.cuMemImportFromShareableHandle(1, cu.CU_MEM_HANDLE_TYPE_WIN32),
    "importing another kind of file": lambda: cu.cuMemImportFromShareableHandle(1, FILE_DESCRIPTOR),
})  # fmt: skip
