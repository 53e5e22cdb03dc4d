import pytest

from cuda.toolchain.sizes import parse_size


@pytest.mark.parametrize(
    ("text", "size"),
    [("0", 0), ("4096", 4096), ("2k", 2048), (" 5 MB ", 5 * 1024**2), ("1.5GiB", 1536 * 1024**2), ("1T", 1024**4)],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "G", "-1", "1,5G", "1e3", "2X", "1 2", "9" * 5000])
def test_other_text_is_no_size(text):
    assert parse_size(text) is None
