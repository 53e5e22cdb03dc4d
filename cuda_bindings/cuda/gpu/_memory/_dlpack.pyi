def export(
    owner: object,
    address: int,
    device: tuple[int, int],
    element: tuple[int, int],
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    *,
    versioned: bool,
    readonly: bool,
    is_copy: bool,
) -> object: ...

class Imported:
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    element: tuple[int, int, int]
    readonly: bool
    def __init__(self, capsule: object) -> None: ...
