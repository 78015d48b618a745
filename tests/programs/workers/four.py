"""Has the simtdbg that its argument names explain four workers, of which the third is stuck in a kernel."""

import re
import subprocess
import sys
from pathlib import Path


def start(seconds: int) -> subprocess.Popen[str]:
    command = [sys.executable, str(Path(__file__).with_name("worker.py")), str(seconds)]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert worker.stdout and worker.stdout.readline() == "ready\n"
    return worker


idle = [start(0) for _ in range(3)]
workers = [*idle[:2], start(20), idle[2]]
names = {str(worker.pid): name for worker, name in zip(workers, "ABCD", strict=True)}
report = subprocess.run([sys.argv[1], "explain", "-p", *names], stdout=subprocess.PIPE, text=True, check=False).stdout
print(re.sub(r"(?<![:\w])\d+\b", lambda number: names.get(number[0], number[0]), report))
for worker in workers:
    print("finished with", worker.communicate(timeout=60)[0].strip(), "and status", worker.returncode)
