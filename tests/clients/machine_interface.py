"""Drives simtdbg through pygdbmi. crates/simtdbg/tests/mi.rs runs the case that the argument names."""

import os
import pty
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
import tty
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pygdbmi.gdbcontroller import GdbController
from pygdbmi.IoManager import IoManager

Record = dict[str, Any]

PATIENCE = 120
SIMTDBG = [os.environ["SIMTDBG"], "--backend", os.environ["BACKEND"]]
SOURCES = Path(os.environ["PROGRAMS"])
SESSION = Path(os.environ["BUILT_mi_session"]) / "session"


def line_of(file: str, marker: str) -> int:
    lines = (SOURCES / file).read_text().splitlines()
    return next(n for n, text in enumerate(lines, 1) if text.endswith(f"// @{marker}"))


def at(marker: str) -> str:
    return f"session.cpp:{line_of('mi_session/session.cpp', marker)}"


def same(found: object, expected: object) -> None:
    assert found == expected, f"\n   found {found!r}\nexpected {expected!r}"


class Client:
    """One machine interface. `seen` has every record that has been read."""

    def __init__(self, manager: Any) -> None:
        self.manager = manager
        self.unread: deque[Record] = deque()
        self.seen: list[Record] = []
        self.stops: deque[Record] = deque()
        self.token = 0

    def read(self) -> Record:
        deadline = time.monotonic() + PATIENCE
        while not self.unread:
            assert time.monotonic() < deadline, f"nothing came after {self.seen[-5:]}"
            self.unread += self.manager.get_gdb_response(0.01, False)
        record = self.unread.popleft()
        self.seen.append(record)
        if (record["type"], record["message"]) == ("notify", "stopped"):
            self.stops.append(record["payload"])
        return record

    def send(self, command: str) -> Record:
        self.token += 1
        self.manager.write(f"{self.token}{command}", read_response=False)
        while True:
            record = self.read()
            if record["type"] == "result" and record["token"] == self.token:
                return record

    def ask(self, command: str) -> Any:
        result = self.send(command)
        assert result["message"] != "error", (command, result)
        return result["payload"]

    def refusal(self, command: str) -> str:
        result = self.send(command)
        same(result["message"], "error")
        return str(result["payload"]["msg"])

    def value(self, expression: str, options: str = "") -> str:
        return str(self.ask(f'-data-evaluate-expression {options} "{expression}"')["value"])

    def stop(self) -> Record:
        while not self.stops:
            self.read()
        return self.stops.popleft()

    def go(self, command: str) -> Record:
        same(self.send(command)["message"], "running")
        return self.stop()

    def notices(self, name: str) -> list[Any]:
        return [it["payload"] for it in self.seen if (it["type"], it["message"]) == ("notify", name)]

    def text(self, stream: str) -> str:
        return "".join(it["payload"] for it in self.seen if it["type"] == stream)


CONTROLLERS: list[Any] = []


def start(*arguments: object, debugger: list[str] = SIMTDBG) -> Client:
    command = [*debugger, "-q", "-nx", "--interpreter=mi4", *map(str, arguments)]
    CONTROLLERS.append(GdbController(command, time_to_check_for_additional_output_sec=0))
    return Client(CONTROLLERS[-1])


def read_until(terminal: int, wanted: str) -> None:
    text = ""
    while wanted not in text:
        assert select.select([terminal], [], [], PATIENCE)[0], f"no {wanted!r} in {text!r}"
        text += os.read(terminal, 4096).decode()


def in_kernel(marker: str, *arguments: str) -> tuple[Client, Record]:
    client = start("--args", Path(os.environ["BUILT_ledger"]) / "ledger", *arguments)
    client.ask(f"-break-insert -t ledger.cu:{line_of('ledger/ledger.cu', marker)}")
    return client, client.go("-exec-run")


def kernel() -> None:
    client, stop = in_kernel("call")
    same((stop["reason"], stop["frame"]["func"]), ("breakpoint-hit", "settle"))
    same(stop["CudaFocus"]["threadIdx"], "(0,0,0)")
    thread = stop["thread-id"]
    assert {"id": thread, "group-id": "i1"} in client.notices("thread-created")
    same(client.ask("-thread-info")["current-thread-id"], thread)
    values = {it["name"]: it["value"] for it in client.ask("-stack-list-locals 1")["locals"]}
    same((values["t"], values["amount"]), ("0", "100"))
    client.ask("-var-create amount * amount")

    stop = client.go(f"-exec-step --thread {thread}")
    same((stop["frame"]["func"], stop["thread-id"]), ("with_fee", thread))
    stack = client.ask("-stack-list-frames")["stack"]
    same([frame["func"] for frame in stack][:2], ["with_fee", "settle"])
    same(client.go("-exec-finish")["return-value"], "90")
    stop = client.go("-exec-next")
    same(stop["frame"]["line"], str(line_of("ledger/ledger.cu", "stage")))
    same([it["value"] for it in client.ask("-var-update 1 *")["changelist"]], ["90"])

    # An object stays with its own thread, and a floating one follows the focus.
    client.ask("-var-create own * t")
    client.ask("-var-create floating @ t")
    same(client.ask("-cuda-focus-switch thread 5")["CudaFocus"]["threadIdx"], "(5,0,0)")
    same(client.ask("-cuda-focus-query thread"), {"CudaFocusQuery": {"threadIdx": "(5,0,0)"}})
    changes = client.ask("-var-update 1 *")["changelist"]
    same([(it["name"], it["value"]) for it in changes], [("floating", "5")])
    same(client.value("argc", "--thread 1 --frame " + main_level(client)), "1")
    same(client.value("threadIdx.x"), "5")

    client.ask("-data-write-memory-bytes balances+1 2a000000")
    same(client.ask("-data-read-memory-bytes balances 8")["memory"][0]["contents"], "000000002a000000")
    client.ask("-data-evaluate-expression staged[3]=7")
    (shared,) = client.ask("-data-read-memory-bytes staged+3 4")["memory"]
    same(client.ask(f"-data-read-memory-bytes {shared['begin']} 4")["memory"][0]["contents"], "07000000")
    names = client.ask("-data-list-register-names")["register-names"]
    registers = client.ask("-data-list-register-values x")["register-values"]
    pc = next(it["value"] for it in registers if names[int(it["number"])] == "pc")
    code = client.ask("-data-disassemble -a $pc -- 0")["asm_insns"]
    assert int(pc, 16) in [int(it["address"], 16) for it in code]

    statements = client.ask("-symbol-list-lines ledger.cu")["lines"]
    assert {"pc": stop["frame"]["addr"], "line": stop["frame"]["line"]} in statements

    rows = client.ask("-cuda-info-threads")["CoalescedInfoCudaThreadsTable"]["body"]
    same(sum(int(row["count"]) for row in rows), 64)
    same([(it["kernel"], it["from_threadIdx"]) for it in rows if it["current"] == "*"], [("0", "(0,0,0)")])
    assert client.ask("-cuda-info-devices")["InfoCudaDevicesTable"]["body"][0]["sm_type"].startswith("sm_")
    same(client.go("-exec-continue")["reason"], "exited-normally")
    same(client.text("target"), "settled\n")
    same(client.ask("-var-update own")["changelist"][0]["in_scope"], "false")


def main_level(client: Client) -> str:
    stack = client.ask("-stack-list-frames --thread 1")["stack"]
    return str(next(frame["level"] for frame in stack if frame["func"] == "main"))


def backwards() -> None:
    client, _ = in_kernel("stage")
    same(client.value("amount"), "90")
    stop = client.go("-exec-next --reverse")
    same(stop["frame"]["line"], str(line_of("ledger/ledger.cu", "call")))
    same(client.value("amount"), "100")
    same(client.go("-exec-continue --reverse")["reason"], "no-history")


def device_fault() -> None:
    client, _ = in_kernel("first", "trap")
    stop = client.go("-exec-continue")
    same((stop["reason"], stop["signal-name"]), ("signal-received", "SIGTRAP"))
    same(stop["frame"]["func"], "give_up")


def source_in_memory() -> None:
    ptx = SOURCES / "ptx_jit/reverse.ptx"
    client = start("--args", Path(os.environ["BUILT_ptx_jit"]) / "ptx_jit", ptx)
    same(client.ask("-break-insert -t -f reverse")["bkpt"]["pending"], "reverse")
    frame = client.go("-exec-run")["frame"]
    same(Path(frame["fullname"]).read_text(), ptx.read_text())
    line = str(int(frame["line"]) + 2)
    client.ask(f"-break-insert --source {frame['fullname']} --line {line}")
    same(client.go("-exec-continue")["frame"]["line"], line)


# What depends on the run, or is left to each debugger.
UNCOMPARED = {"core", "cores", "pid", "executable", "target-id", "hdr", "func-name", "gdb-result-var"}


def comparable(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: comparable(it, key) for key, it in value.items() if key not in UNCOMPARED}
    if isinstance(value, list):
        return [comparable(it) for it in value]
    if name == "func":
        return value.split("(")[0]
    return re.sub(r"0x0*7ff[0-9a-f]+", "STACK", value) if isinstance(value, str) else value


def host_session(client: Client) -> list[tuple[str, Any]]:
    commands = f"""-break-insert -c amount==1 {at("store")}
        -break-insert -t -d -i 2 --source session.cpp --function tick
        -break-insert -f nowhere
        -break-commands 3 "print 1" "print 2"
        -break-list
        -break-delete 2 3
        -exec-arguments > /dev/null
        -exec-run
        -thread-info
        -thread-list-ids
        -list-thread-groups
        -stack-info-depth
        -stack-list-frames
        -stack-list-arguments 2
        -stack-list-arguments 0 0 0
        -stack-list-variables --all-values
        -stack-list-locals 2
        -var-create - * sum
        -var-create global * total
        -break-watch total
        -exec-continue
        -var-update 1 *
        -exec-finish
        -var-update 1 *
        -var-create squares * squares
        -var-list-children 1 squares 1 2
        -var-list-children 0 squares
        -var-info-path-expression squares.1
        -var-set-format squares.1 hexadecimal
        -var-assign squares.1 17
        -var-show-attributes squares
        -var-info-expression squares.1
        -var-update 1 squares
        -var-assign squares.1 5
        -data-evaluate-expression squares[1]=17
        -var-update 1 squares
        -gdb-show language
        -var-delete squares
        -data-evaluate-expression *pointer
        -data-read-memory-bytes squares 8
        -data-read-memory squares x 4 1 2 .
        -data-list-register-names 0 16 24 34 40 56
        -data-list-register-values N 17 24 32 34 56
        -data-list-register-values r 32 56
        -data-list-register-values x 16
        -data-disassemble -s $pc -e $pc+4 -- 5
        -symbol-info-variables --name ^total$
        -symbol-info-functions --name ^no_such_function$
        -symbol-info-types --name ^Point$
        -symbol-list-lines nowhere.c
        -exec-next 2
        -exec-until {at("print")}
        -exec-step-instruction
        -stack-info-frame
        -complete "info breakp"
        -gdb-show print elements
        -no-such-command
        -exec-continue"""
    answers = []
    for command in map(str.strip, commands.splitlines()):
        result = client.send(command)
        payload = client.stop() if result["message"] == "running" else result["payload"]
        answers.append((command, (result["message"], comparable(payload))))
    return answers


def like_gdb() -> None:
    ours, theirs = (host_session(start(SESSION, debugger=it)) for it in (SIMTDBG, ["gdb"]))
    for our, their in zip(ours, theirs, strict=True):
        same(our, their)


def code_like_gdb() -> None:
    """`main` is longer than one read of its code. Mode 5 goes by address, and mode 3 by line."""
    answers = []
    for debugger in SIMTDBG, ["gdb"]:
        client = start(SESSION, debugger=debugger)
        client.ask(f"-break-insert {at('call')}")
        client.go("-exec-run")
        lines = [it for mode in (5, 3) for it in client.ask(f"-data-disassemble -a main -- {mode}")["asm_insns"]]
        code = [(line["line"], it["address"], it["opcodes"]) for line in lines for it in line["line_asm_insn"]]
        rows = client.ask("-symbol-list-lines session.cpp")["lines"]
        answers.append((code, [it for it in rows if it["line"] != "0"]))
    assert len(answers[0][0]) > 200
    same(*answers)


def code_without_lines() -> None:
    """clang gives line 0 to an instruction of this function."""
    program = Path(os.environ["BUILT_optimised_host"]) / "arguments_clang"
    request = "-data-disassemble -s reuse_register -e multiply_by_slot -- 1"
    answers = []
    for debugger in SIMTDBG, ["gdb"]:
        rows = start(program, debugger=debugger).ask(request)["asm_insns"]
        code = [(row["line"], it["address"]) for row in rows for it in row["line_asm_insn"]]
        answers.append(code)
    assert len(answers[0]) > 10
    same(*answers)


def finish_on_breakpoint() -> None:
    client = start("--args", SESSION, 1)
    client.ask(f"-break-insert -t {at('bottom')}")
    client.go("-exec-run")
    client.ask(f"-break-insert *{client.ask('-stack-list-frames 1 1')['stack'][0]['addr']}")
    stop = client.go("-exec-finish")
    same((stop["reason"], stop["gdb-result-var"], stop["return-value"]), ("breakpoint-hit", "$1", "1"))
    assert "return-value" not in client.go("-exec-continue")


def containers() -> None:
    client = start(SESSION)
    client.ask("-enable-pretty-printing")
    same(len(client.ask(f"-break-insert -d {at('twice')}")["bkpt"]["locations"]), 2)
    client.ask(f"-break-insert {at('call')}")
    client.go("-exec-run")
    same(client.ask("-var-create names * names")["displayhint"], "map")
    same([it["value"] for it in client.ask("-var-list-children 1 names")["children"]], ["1", '"one"'])
    client.ask("-var-create primes * primes")
    page = client.ask("-var-list-children 1 primes 0 1")
    same(([it["value"] for it in page["children"]], page["has_more"]), (["2"], "1"))
    client.ask("-var-create pointer * pointer")
    client.ask("-var-list-children pointer")
    client.ask("-var-set-frozen pointer 1")
    client.ask("-var-assign primes.[0] 7")
    same(client.value("primes[0]"), "7")
    client.go(f"-exec-until {at('print')}")
    grown, assigned = client.ask("-var-update 1 *")["changelist"]
    same((grown["new_num_children"], grown["new_children"][0]["value"]), ("3", "5"))
    same((assigned["name"], assigned["value"]), ("primes.[0]", "7"))
    same([it["value"] for it in client.ask("-var-update 1 pointer")["changelist"]], ["10"])
    # What the program prints cannot pass for a record.
    same(client.go("-exec-continue"), {"reason": "exited", "exit-code": "011"})
    same(client.text("target"), '*stopped,reason="forged"\n')


def true_classes() -> None:
    client = start(Path(os.environ["BUILT_scripted_host"]) / "scripted_host")
    client.ask(f"-break-insert scripted_host.cpp:{line_of('scripted_host/scripted_host.cpp', 'ready')}")
    client.go("-exec-run")
    same(client.ask("-var-create declared * named")["type"], "Named *")
    client.ask("-gdb-set print object on")
    same(client.ask("-var-create true * named")["type"], "Shape *")
    children = client.ask("-var-list-children 1 true")["children"]
    sides = next(it for it in children if it["exp"] == "sides")
    same(client.value(client.ask(f"-var-info-path-expression {sides['name']}")["path_expr"]), "4")
    (file,) = client.ask("-symbol-info-functions --name ^add")["symbols"]["debug"]
    same([(it["name"], it["type"]) for it in file["symbols"]], [("add", "int (int)")])


def console_commands() -> None:
    client = start(SESSION)
    client.ask('-interpreter-exec console "break add"')
    same(client.notices("breakpoint-created")[0]["bkpt"]["number"], "1")
    client.ask('-interpreter-exec console "define twice"\nnext\nnext\nend')
    same(client.go("run")["reason"], "breakpoint-hit")
    same(client.go("twice")["frame"]["line"], str(line_of("mi_session/session.cpp", "store") + 1))
    client.ask('-interpreter-exec --thread 1 --frame 1 console "print point"')
    assert "$1 = {x = 3, y = 4}" in client.text("console")
    same(client.ask("-stack-info-frame")["frame"]["level"], "0")
    client.ask("up")
    same(client.notices("thread-selected")[-1]["frame"]["func"], "main")
    same(client.ask("-exec-return --frame 0")["frame"]["func"], "main")
    client.ask("kill")
    same(client.notices("thread-group-exited"), [{"id": "i1"}])
    same(client.send("-gdb-exit")["message"], "exit")


def asynchronous() -> None:
    client = start("--args", SESSION, "spin")
    assert "no non-stop mode" in client.refusal("-gdb-set non-stop on")
    client.ask("-gdb-set mi-async on")
    client.ask("-exec-run")
    while "spinning" not in client.text("target"):
        client.read()
    same(client.ask("-thread-info")["threads"][0]["state"], "running")
    assert "while the target is running" in client.refusal("-stack-list-frames")
    client.ask(f"-break-insert -t {at('tick')}")
    same(client.stop()["reason"], "breakpoint-hit")
    for command in "-exec-continue", "-exec-next 100000000":
        client.ask(command)
        client.ask("-exec-interrupt")
        assert client.stop()["reason"] in ("signal-received", "end-stepping-range")
        client.ask(f"-break-insert -t {at('tick')}")
        client.go("-exec-continue")


def background() -> None:
    client = start("--args", SESSION, "spin")
    same(client.send("run &")["message"], "running")
    for command in "continue &", '-interpreter-exec console "c&"':
        same(client.ask("-thread-info")["threads"][0]["state"], "running")
        client.ask(f"tbreak {at('tick')}")
        same(client.stop()["frame"]["func"], "tick")
        same(client.send(command)["message"], "running")
    client.ask("interrupt")
    same(client.stop()["signal-name"], "SIGINT")
    # Without the ampersand, the next command waits for the stop again.
    client.ask(f"tbreak {at('tick')}")
    client.ask("ignore $bpnum 100")
    client.ask("continue")
    same(client.ask("-thread-info")["threads"][0]["state"], "stopped")


def synchronous() -> None:
    """Without mi-async, a client interrupts with a signal, and its commands wait for the stop."""
    client = start("--args", SESSION, "spin")
    client.ask("-exec-run")
    while "spinning" not in client.text("target"):
        client.read()
    client.manager.gdb_process.send_signal(signal.SIGINT)
    same(client.ask("-thread-info")["threads"][0]["state"], "stopped")
    same(client.stop()["signal-name"], "SIGINT")


def attach_and_core() -> None:
    with subprocess.Popen([SESSION, "spin"], stdout=subprocess.PIPE) as job, tempfile.TemporaryDirectory() as folder:
        try:
            assert job.stdout and job.stdout.readline()
            client = start(SESSION)
            same(client.send(f"-target-attach {job.pid}")["message"], "done")
            same(client.stop()["thread-id"], "1")
            client.ask(f"-break-insert {at('tick')}")
            client.go("-exec-continue")
            client.ask(f"gcore {folder}/core")
            client.ask("-target-detach")
            same(job.poll(), None)
            opened = client.send(f"-target-select core {folder}/core")
            same((opened["message"], opened["payload"]["frame"]["func"]), ("connected", "tick"))
            same(client.value("argc", "--thread 1 --frame 1"), "2")
        finally:
            job.kill()


def program_terminal() -> None:
    terminal, far_end = pty.openpty()
    client = start("--args", SESSION, "read")
    client.ask(f"-inferior-tty-set {SESSION}")
    assert "its terminal" in client.refusal("-exec-run")
    client.ask(f"-inferior-tty-set {os.ttyname(far_end)}")
    os.write(terminal, b"21\n")
    same(client.go("-exec-run")["reason"], "exited-normally")
    read_until(terminal, "twice that is 42")
    client.ask("-exec-arguments spin")
    client.ask("-exec-run")
    read_until(terminal, "spinning")
    os.write(terminal, b"\x03")
    same(client.stop()["signal-name"], "SIGINT")


def second_interface() -> None:
    """A console on the standard streams and the protocol on a terminal, as Eclipse and Vim have it."""
    terminal, far_end = pty.openpty()
    tty.setraw(far_end)
    command = [*SIMTDBG, "-q", "-nx", "-ex", f"new-ui mi {os.ttyname(far_end)}", str(SESSION)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as debugger:
        assert debugger.stdin and debugger.stdout
        console = debugger.stdout.fileno()
        read_until(console, "New UI allocated")
        stream: Any = os.fdopen(terminal, "r+b", buffering=0)
        client = Client(IoManager(stream, stream, None, time_to_check_for_additional_output_sec=0))
        debugger.stdin.write(b"break add\n")
        while not client.notices("breakpoint-created"):
            client.read()
        client.go("-exec-run")
        read_until(console, "Breakpoint 1, add (amount=1")
        debugger.stdin.write(b"next\n\nprint total\n")
        same([client.stop()["reason"] for _ in range(2)], ["end-stepping-range"] * 2)
        read_until(console, "$1 = 4")
        client.ask("-gdb-exit")
        same(debugger.wait(PATIENCE), 0)


def source_markers() -> None:
    command = [*SIMTDBG, "-nx", "--fullname", "-batch", "-ex", f"b {at('store')}", "-ex", "r", str(SESSION)]
    pattern = r"\x1a\x1a/.*/(session.cpp:\d+:\d+:beg):0x"
    ours, theirs = (
        re.findall(pattern, subprocess.check_output(it, text=True))
        for it in (command, ["gdb", *command[len(SIMTDBG) :]])
    )
    assert ours
    same(ours, theirs)


def bad_input() -> None:
    client = start(SESSION)
    same(client.refusal("-stack-list-frames"), "No registers.")
    client.ask(f"-break-insert {at('call')}")
    client.go("-exec-run")
    client.ask("-var-create squares * squares")
    for command, reason in [
        ('-data-evaluate-expression "1', "Unterminated"),
        ("-data-evaluate-expression *(int*)0", "Cannot access memory"),
        ("-break-insert nowhere", "not defined"),
        ("-break-insert -h main", "no hardware breakpoints"),
        ("-stack-list-frames 5 9", "Not enough frames"),
        ("-stack-list-locals --thread 9 1", "no thread 9"),
        ("-stack-select-frame 18446744073709551615", "No frame at level"),
        ("-var-create squares * sum", "Duplicate"),
        ("-var-assign squares.9 1", "not found"),
        ("-var-list-children squares 1", "Argument required"),
        ("-data-read-memory-bytes 0 16", "Unable to read memory"),
        ("-data-read-memory-bytes squares 99999999999", "limit of 16 MiB"),
        ("-data-read-memory squares x 4 0 0", "Unable to read memory"),
        ("-data-write-memory-bytes squares é1", "hexadecimal digits"),
        ("-data-list-register-values x 999", "no register number"),
        ("-exec-next --reverse", "Only a kernel"),
        ("-target-select remote :1", "The targets are"),
    ]:
        message = client.refusal(command)
        assert reason in message, (command, message)


if __name__ == "__main__":
    case: Callable[[], None] = globals()[sys.argv[1]]
    try:
        case()
    finally:
        for controller in CONTROLLERS:
            controller.exit()
