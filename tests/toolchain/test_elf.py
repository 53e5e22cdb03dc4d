import random

import pytest

from cuda import gpu
from cuda.toolchain import elf


@pytest.fixture(scope="module")
def cubin():
    source = """
        __device__ int total;
        extern "C" __device__ __noinline__ int helper() { return total; }
        extern "C" __global__ void kernel(int* out) { __shared__ volatile int t[4096]; *out = t[*out] + helper(); }
    """
    return gpu.compile(source, arch="sm_86").image


def test_reads_a_cubin_of_nvrtc(cubin):
    sections = elf.sections_of(cubin)
    symbols = list(elf.symbols_of(sections))
    assert elf.is_cubin(cubin) and elf.header_of(cubin).architecture == 86
    assert ".text.kernel" in [section.name for section in sections]
    assert [symbol.name for symbol in symbols if symbol.is_kernel] == ["kernel"]
    assert "total" in [symbol.name for symbol in symbols if symbol.is_variable]
    assert elf.length_of(lambda offset, size: (cubin + bytes(100))[offset : offset + size]) == len(cubin)


def test_a_cut_file_is_refused(cubin):
    for length in (*range(0, len(cubin), 97), len(cubin) - 1):
        with pytest.raises(elf.ElfError):
            elf.sections_of(cubin[:length])


def test_damage_raises_nothing_but_elf_errors(cubin):
    generator, refused, table = random.Random(1), 0, elf.header_of(cubin).section_offset
    for _ in range(300):
        damaged = bytearray(cubin)
        for position in (generator.randrange(64), generator.randrange(table, len(cubin))):
            damaged[position] = generator.randrange(256)
        try:
            list(elf.symbols_of(elf.sections_of(bytes(damaged))))
        except elf.ElfError:
            refused += 1
    assert 0 < refused < 300
