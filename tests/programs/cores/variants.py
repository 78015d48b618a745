"""Makes variants of recorded GPU cores, for hardware on which none was recorded. Usage: variants.py FOLDER"""

import gzip
import struct
import sys
from dataclasses import astuple, dataclass, replace
from pathlib import Path

HEADER = struct.Struct("<IIQQQQIIQQ")
MANAGED, GLOBAL, REGISTERS, DEVICES, SMS, LANES = (0x8000_0000 + n for n in (1, 2, 5, 9, 11, 15))


@dataclass
class Section:
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    parent: int
    parent_entry: int
    alignment: int
    entry_size: int


class Core:
    def __init__(self, path: Path) -> None:
        self.data = bytearray(gzip.decompress(path.read_bytes()))
        table = self.read("<Q", 0x28)
        count = self.read("<H", 0x3C) or self.read("<Q", table + 32)
        self.sections = [Section(*HEADER.unpack_from(self.data, table + HEADER.size * n)) for n in range(count)]

    def read(self, layout: str, at: int) -> int:
        return int(struct.unpack_from(layout, self.data, at)[0])

    def of_kind(self, *kinds: int) -> list[Section]:
        return [section for section in self.sections if section.kind in kinds]

    def append(self, body: bytearray) -> int:
        self.data += body
        return len(self.data) - len(body)

    def contents(self, section: Section) -> bytearray:
        return self.data[section.offset : section.offset + section.size]

    def renumber_exceptions(self, tables: list[Section], number: int) -> None:
        for table in tables:
            first = table.offset + (32 if table.kind == LANES else 8)
            for at in range(first, table.offset + table.size, table.entry_size):
                if self.read("<I", at):
                    struct.pack_into("<I", self.data, at, number)

    def save(self, path: str) -> None:
        self.data += bytes(-len(self.data) % 8)
        struct.pack_into("<Q", self.data, 0x28, len(self.data))
        struct.pack_into("<H", self.data, 0x3C, 0)
        self.sections[0].size = len(self.sections)
        Path(path).write_bytes(self.data + b"".join(HEADER.pack(*astuple(section)) for section in self.sections))


def add_second_gpu(core: Core) -> None:
    """Device 1 is a copy of device 0, with the same grid id. Only the copy keeps the exception."""
    devices, originals = core.of_kind(DEVICES)[0], core.of_kind(SMS, LANES)
    root = core.sections.index(devices)
    entry = core.contents(devices)
    devices.offset, devices.size = core.append(entry), 2 * len(entry)
    struct.pack_into("<I", entry, 24, 1)
    core.append(entry)

    def is_below_root(section: Section) -> bool:
        return section.parent == root or (section.parent != 0 and is_below_root(core.sections[section.parent]))

    below = [index for index, section in enumerate(core.sections) if index and is_below_root(section)]
    copies = {index: len(core.sections) + n for n, index in enumerate(below)}
    for section in [core.sections[index] for index in below]:
        copy = replace(section, offset=core.append(core.contents(section)), parent=copies.get(section.parent, root))
        core.sections.append(replace(copy, parent_entry=1) if copy.parent == root else copy)
    core.renumber_exceptions(originals, 0)


def move_to_arm_addresses(core: Core) -> None:
    """Sets bit 47 in the addresses of global memory, and in the registers that point there."""
    memory = core.of_kind(MANAGED, GLOBAL)
    regions = {section.address >> 40 for section in memory}
    for section in memory:
        section.address |= 1 << 47
    for section in core.of_kind(REGISTERS):
        for at in range(section.offset, section.offset + section.size, 4):
            if core.read("<I", at) >> 8 in regions:
                struct.pack_into("<I", core.data, at, core.read("<I", at) | 0x8000)


def main(folder: Path) -> None:
    core = Core(folder / "wild_G.core.gz")
    add_second_gpu(core)
    core.save("two_gpus.core")
    core = Core(folder / "wild_G.core.gz")
    core.renumber_exceptions(core.of_kind(SMS, LANES), 31)
    core.save("arrival.core")
    core = Core(folder / "inlined.core.gz")
    move_to_arm_addresses(core)
    core.save("arm_host.core")


main(Path(sys.argv[1]))
