"""Printers that know libcu++'s types as CCCL's own do: by their whole names and arguments."""

from collections.abc import Iterator
from typing import Any

import gdb
import gdb.printing


class ArrayPrinter:
    def __init__(self, array: Any) -> None:
        self.array = array

    def to_string(self) -> str:
        return f"{self.array.type.template_argument(1)} of {self.array.type.template_argument(0)}"


class SpanPrinter:
    """Copies the elements to the host by calls, as if it could not read device memory."""

    def __init__(self, span: Any) -> None:
        self.data = span["__data_"]
        self.count = int(span["__size_"])

    def children(self) -> Iterator[tuple[str, Any]]:
        size = self.count * self.data.type.strip_typedefs().target().sizeof
        copy = gdb.parse_and_eval(f"(void *) malloc({size})")
        arguments = f"(void *) {int(copy)}, (void *) {int(self.data)}, {size}, 4"
        if gdb.parse_and_eval(f"(int) cudaMemcpy({arguments})") == 0:
            for index in range(self.count):
                yield f"[{index}]", copy.cast(self.data.type)[index]
        gdb.parse_and_eval(f"(void) free((void *) {int(copy)})")


printers = gdb.printing.RegexpCollectionPrettyPrinter("libcu++")
printers.add_printer("array", r"^cuda::std::(__\d+::)?array<", ArrayPrinter)
printers.add_printer("span", r"^cuda::std::(__\d+::)?span<float, \d{20}>$", SpanPrinter)
gdb.printing.register_pretty_printer(None, printers)
