#!/usr/bin/env python3
"""Runs the optimised corpus under compute-sanitizer on a GPU, and prints a Markdown table of what each tool reports."""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TOOLS = ("memcheck", "initcheck", "racecheck", "synccheck")
LIKELIEST_TOOL = {"uninitialized": "initcheck", "race": "racecheck", "barrier": "synccheck"}
LONGEST_RUN = 15.0
MARKER = re.compile(r"// @(\w+): ([\w-]+)(.*)")
SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (\d+)")


@dataclass(frozen=True)
class Case:
    """One planted bug or, with no kind, all the correct cases of a file."""

    program: Path
    names: tuple[str, ...]
    kind: str | None = None
    may_hang: bool = False


def cases_in(built: Path) -> list[Case]:
    cases: dict[str, Case] = {}
    for source in sorted(built.glob("src/*/*.cu")):
        program, text = built / f"{source.stem}_optimised", source.read_text()
        markers = MARKER.findall(text)
        for name, kind, rest in markers:
            cases[name] = Case(program, (name,), kind, "may hang" in rest)
        if not markers:
            cases[source.stem] = Case(program, tuple(re.findall(r"^CASE\((\w+)\)", text, re.MULTILINE)))
    return list(cases.values())


def complaint(sanitizer: str, tool: str, case: Case, deadline: float) -> str | None:
    """The first line of the tool's report. Raises TimeoutError if the tool comes to no verdict."""
    seconds = min(LONGEST_RUN, deadline - time.monotonic())
    if seconds < 1:
        raise TimeoutError(f"no time for {tool}")
    options = {"memcheck": ["--track-stream-ordered-races", "all"]}.get(tool, [])
    options += ["--leak-check", "full"] if case.kind == "leak" else []
    command: list[str | Path] = [
        "timeout",
        "-s",
        "KILL",
        f"{seconds:.1f}",
        sanitizer,
        "--tool",
        tool,
        *options,
        case.program,
        *case.names,
    ]
    output = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout
    print(f"{tool} {case.program.name} {case.names[0]}\n{output[:1500]}", file=sys.stderr)
    summary = SUMMARY.search(output)
    if not summary:
        raise TimeoutError(f"{tool} gave no summary")
    return re.findall(r"^=+ (.*)", output, re.MULTILINE)[1][:70] if int(summary[1]) else None


def verdict(sanitizer: str, case: Case, deadline: float) -> str:
    if case.may_hang:
        return "not run: it may hang a GPU"
    reports = []
    for tool in sorted(TOOLS, key=lambda tool: tool != LIKELIEST_TOOL.get(case.kind or "")):
        try:
            text = complaint(sanitizer, tool, case, deadline)
        except TimeoutError as error:
            reports.append(f"({error})")
            continue
        if text:
            reports.append(f"{tool}: {text}")
            if case.kind:
                break
    return "; ".join(reports) or ("missed" if case.kind else "clean")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("built", type=Path, nargs="+", help="target/programs/bugs-*/ and target/programs/correct*/")
    parser.add_argument("--sanitizer", default="compute-sanitizer", help="its path")
    parser.add_argument("--seconds", type=float, default=38, help="the limit for the whole comparison")
    parser.add_argument("--jobs", type=int, default=16)
    arguments = parser.parse_args()
    deadline = time.monotonic() + arguments.seconds
    cases = [case for built in arguments.built for case in cases_in(built.resolve())]
    print("| Case | Kind | compute-sanitizer |\n|---|---|---|")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        verdicts = pool.map(lambda case: verdict(arguments.sanitizer, case, deadline), cases)
        for case, text in zip(cases, verdicts, strict=True):
            print(
                f"| {case.names[0] if case.kind else case.program.name} | {case.kind or 'correct'} | {text} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
