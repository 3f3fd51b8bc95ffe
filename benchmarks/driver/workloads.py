"""The table of workloads. Every interface and every peer runs the same rows."""

import dataclasses
from collections.abc import Iterator
from typing import Any

ROUTES = {"allocated": "shm, allocated", "own": "shm, own memory", "tcp": "TCP"}
TYPE_SIZES = {"uint8": 1, "int32": 4, "int64": 8, "float": 4, "double": 8, "complex": 16}
CHOICES = {
    "kind": "transfer window regions idle startup gups hash_table halo tasks handoff".split(),
    "call": "put get accumulate fetch swap increment".split(),
    "type": list(TYPE_SIZES),
    "op": "sum max xor replace no_op".split(),
    "sync": "flush flush_local flush_all request lock lock_shared lock_all fence pscw".split(),
    "memory": ["", *"allocate shared create alloc_mem dynamic".split()],
    "layout": "none vector face indexed ragged".split(),
}
PASSIVE = CHOICES["sync"][:4]


@dataclasses.dataclass(frozen=True)
class Workload:
    """Rank 0 repeats `batch` calls on rank 1 and then `sync`, unless `kind` is not a transfer."""

    name: str
    kind: str = "transfer"
    # `fetch` is get-accumulate, or fetch-and-op on one element. `swap` adds one by compare-and-swap
    # and `increment` by get and put under an exclusive lock.
    call: str = "put"
    type: str = "int64"
    op: str = "sum"
    sync: str = "flush"
    # Empty for the route's own: allocated, or created on malloc's memory.
    memory: str = ""
    # The target's side. A face is `blocks` squared blocks of a cube; ragged blocks vary in length.
    layout: str = "none"
    # Elements in a call, or in each block of a layout.
    count: int = 1
    # Elements from the start of the window.
    offset: int = 0
    blocks: int = 1
    # Elements between a vector's blocks. Indexed blocks and a batch's calls fall at random in this
    # many times the room that they fill.
    stride: int = 1
    batch: int = 1
    threads: int = 1
    ranks: int = 2
    # The origin computes for this long before each call, untimed.
    pause_us: int = 0
    # The local side has the layout too, instead of being packed.
    alike: bool = False
    # The layout is made and freed for each call. Regions are detached and attached, not read.
    fresh: bool = False
    # Every rank is an origin.
    contended: bool = False
    # The target calls its library only once a millisecond.
    computes: bool = False

    def routes(self) -> list[str]:
        if self.memory in ("shared", "alloc_mem"):
            return ["allocated"]
        if self.memory == "dynamic" or self.kind == "regions":
            return ["own", "tcp"]
        return ["allocated", "tcp"] if self.kind == "nwchem" else list(ROUTES)

    def scored(self) -> bool:
        """False where the ratio would be arbitrary: a peer waits as long as the target computes."""
        return not self.computes and self.kind != "idle"

    def bytes(self) -> int:
        return self.count * TYPE_SIZES[self.type]

    def spec(self, route: str) -> str:
        """The row for a worker. Open MPI 5 shares allocated memory even when told to use TCP."""
        fields = dataclasses.asdict(self)
        fields["memory"] = self.memory or ("allocate" if route == "allocated" else "create")
        del fields["name"]
        return " ".join(f"{k}={int(v) if isinstance(v, bool) else v}" for k, v in fields.items())


def parse(text: str) -> Workload:
    """Reads a row that is not in the table, such as 'call=get count=300'."""
    defaults = dataclasses.asdict(Workload(text))
    fields: dict[str, Any] = {}
    for word in text.split():
        name, _, value = word.partition("=")
        if name not in defaults or name == "name":
            raise ValueError(
                f"there is no field '{name}'; there are: {', '.join(list(defaults)[1:])}"
            )
        if name in CHOICES:
            if value not in CHOICES[name]:
                raise ValueError(
                    f"{name} is '{value}', but must be one of: {' '.join(CHOICES[name])}"
                )
            fields[name] = value
            continue
        least = min(int(defaults[name]), 2)
        if not (value.isascii() and value.isdigit() and least <= int(value) <= 1 << 27):
            raise ValueError(f"{name} is '{value}', but must be a number from {least} to 2^27")
        fields[name] = type(defaults[name])(int(value))
    workload = Workload(text, **fields)
    for refused, reason in _rules(workload):
        if refused:
            raise ValueError(f"'{text}': {reason}")
    return workload


def _rules(w: Workload) -> Iterator[tuple[bool, str]]:
    single = w.layout == "none" and w.batch == 1
    cells = (w.blocks + 2) ** 3 if w.layout == "face" else w.blocks * w.stride * w.count
    yield cells * w.batch * (w.stride if w.batch > 1 else 1) > 1 << 28, "the window is too large"
    if w.kind != "transfer":
        yield w.memory == "dynamic" and w.kind not in ("window", "idle"), "it has no dynamic form"
        return
    yield w.op == "no_op" and w.call != "fetch", "only a fetch takes no_op"
    yield w.op == "xor" and "int" not in w.type, "xor takes integers"
    yield w.op == "max" and w.type == "complex", "complex numbers have no maximum"
    yield w.layout == "vector" and w.stride < w.count, "the blocks overlap"
    yield w.layout == "face" and w.count > w.blocks, "the face is thicker than the cube"
    yield w.sync == "request" and (
        w.layout != "none" or w.threads > 1
    ), "requests are contiguous, from one thread"
    yield w.fresh and w.threads > 1, "threads share one layout"
    yield w.computes and w.contended, "a target that computes is no origin"
    yield w.sync == "pscw" and w.contended, "pscw has one origin"
    plain = single and w.threads == 1 and not w.computes and not w.pause_us and w.call != "fetch"
    yield w.sync not in PASSIVE and not plain, f"{w.sync} takes one plain put, get or accumulate"
    word = single and (w.count, w.type, w.op, w.sync) == (1, "int64", "sum", "flush")
    yield w.call in ("swap", "increment") and not word, f"{w.call} takes one flushed int64"
    yield w.call == "increment" and not plain, "increment takes one thread and a target that waits"


def _size(size: int) -> str:
    for unit, suffix in ((1 << 20, "M"), (1 << 10, "K")):
        if size % unit == 0:
            return f"{size // unit}{suffix}"
    return str(size)


def _sizes() -> Iterator[Workload]:
    for size in (8, 64, 1 << 10, 16 << 10, 128 << 10, 1 << 20, 64 << 20):
        for name, call in (("put", "put"), ("get", "get"), ("sum", "accumulate")):
            yield Workload(f"{name}/{_size(size)}", call=call, count=size // 8)
    for call, size in (("put", 1), ("get", 13), ("put", 1001), ("get", 4099), ("put", 100_003)):
        yield Workload(f"unaligned/{call}_{size}", call=call, type="uint8", count=size, offset=3)


def _operators() -> Iterator[Workload]:
    yield Workload("atomic/fetch_add", call="fetch")
    yield Workload("atomic/compare_swap", call="swap")
    yield Workload("atomic/fetch_replace", call="fetch", op="replace")
    yield Workload("atomic/fetch_no_op", call="fetch", op="no_op")
    for op, element, count in (
        ("sum", "double", 1),
        ("sum", "double", 1000),
        ("sum", "complex", 100),
        ("max", "float", 1000),
        ("max", "int32", 7),
        ("xor", "uint8", 4099),
    ):
        name = f"reduce/{op}_{element}_x{count}"
        yield Workload(name, call="accumulate", op=op, type=element, count=count)
    yield Workload("reduce/fetch_sum_x512", call="fetch", count=512)
    for size in (2 << 10, 1 << 20):
        yield Workload(f"replace/{_size(size)}", call="accumulate", op="replace", count=size // 8)
        yield Workload(f"no_op/{_size(size)}", call="fetch", op="no_op", count=size // 8)


def _batches() -> Iterator[Workload]:
    for name, call in (("put", "put"), ("get", "get"), ("sum", "accumulate"), ("fetch", "fetch")):
        yield Workload(f"scattered/{name}", call=call, batch=2000, stride=2)
    yield Workload("scattered/put_256", count=32, batch=200, stride=2)
    yield Workload("request/put", sync="request")
    yield Workload("request/get", call="get", sync="request")
    yield Workload("request/get_x64", call="get", sync="request", count=8, batch=64)
    yield Workload("request/sum", call="accumulate", sync="request", count=8)


def _layouts() -> Iterator[Workload]:
    face = Workload("", layout="face", blocks=60)
    indexed = Workload("", layout="indexed", blocks=1000, stride=16)
    tile = Workload("", layout="vector", blocks=32, count=32, stride=520)
    column = Workload("", layout="vector", blocks=16, stride=24)
    ragged = Workload("", layout="ragged", blocks=200, count=12, stride=4)
    for shape, base in (("face", face), ("indexed", indexed), ("tile", tile)):
        for name, call in (("put", "put"), ("get", "get"), ("sum", "accumulate")):
            yield dataclasses.replace(base, name=f"{shape}/{name}", call=call)
    yield dataclasses.replace(face, name="face/put_from_face", alike=True)
    yield dataclasses.replace(tile, name="tile/no_op", call="fetch", op="no_op", alike=True)
    yield dataclasses.replace(
        tile, name="tile/replace", call="accumulate", op="replace", alike=True
    )
    yield dataclasses.replace(column, name="column/put")
    yield dataclasses.replace(ragged, name="ragged/get", call="get")
    yield dataclasses.replace(column, name="once/column_put", fresh=True)
    yield dataclasses.replace(tile, name="once/tile_sum", call="accumulate", fresh=True)
    yield dataclasses.replace(face, name="once/face_get", call="get", fresh=True)
    yield dataclasses.replace(indexed, name="once/indexed_put", fresh=True)


def _synchronization() -> Iterator[Workload]:
    for sync in ("flush_local", "flush_all", "lock", "lock_shared", "lock_all", "fence", "pscw"):
        yield Workload(f"sync/{sync}", sync=sync)
    yield Workload("sync/lock_get", call="get", sync="lock_shared")
    yield Workload("sync/fence_get", call="get", sync="fence")
    yield Workload("sync/fence_64K", sync="fence", count=8192)
    yield Workload("sync/handoff", kind="handoff", batch=2)


def _windows() -> Iterator[Workload]:
    for memory in ("shared", "alloc_mem", "dynamic"):
        yield Workload(f"{memory}/put", memory=memory)
    yield Workload("dynamic/get_64K", memory="dynamic", call="get", count=8192)
    yield Workload("dynamic/attach", kind="regions", blocks=32, fresh=True)
    yield Workload("dynamic/attach_of_2000", kind="regions", blocks=2000, fresh=True)
    yield Workload("dynamic/get_of_2000", kind="regions", blocks=2000, batch=100)
    yield Workload("window/4K", kind="window", count=512)
    yield Workload("window/16M", kind="window", count=2 << 20)
    yield Workload("window/dynamic", kind="window", memory="dynamic")
    yield Workload("startup", kind="startup")


def _crowds() -> Iterator[Workload]:
    yield Workload("contended/fetch_add", call="fetch", contended=True)
    yield Workload("contended/compare_swap", call="swap", contended=True)
    yield Workload("contended/lock", call="increment", contended=True)
    yield Workload("threads/fetch_add", call="fetch", threads=4)
    yield Workload("threads/scattered_get", call="get", threads=4, batch=200)
    yield Workload("8_ranks/fence", call="accumulate", sync="fence", contended=True, ranks=8)
    yield Workload("8_ranks/fetch_add", call="fetch", contended=True, ranks=8)
    yield Workload("8_ranks/lock", call="increment", contended=True, ranks=8)
    yield Workload("computes/fetch_add", call="fetch", computes=True)
    yield Workload("computes/paused", call="fetch", computes=True, pause_us=300)
    yield Workload("idle", kind="idle")


def _programs() -> Iterator[Workload]:
    yield Workload("program/gups", kind="gups", batch=1024)
    yield Workload("program/hash_table", kind="hash_table")
    yield Workload("program/halo", kind="halo", blocks=32)
    yield Workload("program/tasks", kind="tasks")
    yield Workload("nwchem/water_dft", kind="nwchem")
    yield Workload("nwchem/water_ccsd", kind="nwchem")


def table() -> list[Workload]:
    parts = (_sizes, _operators, _batches, _layouts, _synchronization, _windows, _crowds, _programs)
    return [workload for part in parts for workload in part()]
