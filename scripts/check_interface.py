#!/usr/bin/env python3
"""Fails if a part of the released Rust or C interface has disappeared or changed.

Usage: scripts/check_interface.py [--record] [rust] [c]

Run it at the root of the tree. It builds what it needs, lists the interface, and looks for each
line of the files in scripts/released. Additions pass. A release rewrites those with --record.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rust_interface import Interface

RELEASED = Path(__file__).resolve().parent / "released"
CARGO = os.environ.get("CARGO", "cargo")
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", "target")).resolve()


def run(*command: str | Path, **variables: str) -> str:
    """Runs a command with more environment variables, and returns its output."""
    ended = subprocess.run(
        command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=False
    )
    if ended.returncode != 0:
        sys.exit(f"cannot list the interface: {command[0]} has failed")
    return ended.stdout


def rust_lines() -> set[str]:
    """The items of the crate `symheap`, with every feature that has public ones."""
    # A stable rustdoc writes JSON only with RUSTC_BOOTSTRAP. Build scripts watch that variable, so
    # this build has a folder of its own.
    folder = TARGET / "interface"
    cargo = [CARGO, "rustdoc", "--quiet", "--lib", "--package=symheap"]
    cargo += ["--features=mpi,rayon,ndarray,serde,cuda"]
    options = [f"--target-dir={folder}", "-Zunstable-options", "--output-format=json"]
    run(*cargo, *options, RUSTC_BOOTSTRAP="1")
    return Interface(json.loads((folder / "doc/symheap.json").read_text())).lines()


def declarations(header: Path) -> Iterator[str]:
    """The types, variables and macros of a header and of those beside it that it includes."""
    text, is_ours = "", False
    for line in run("gcc", "-std=c11", "-E", "-dD", "-I", header.parent, header).splitlines():
        if line.startswith("# "):
            is_ours = str(header.parent) in line
        elif macro := is_ours and re.match(r"#define (\w+)(\(?)(.*)", line):
            name, bracket, value = macro.groups()
            # A generic routine may gain types, and a version may rise.
            is_fixed = not bracket and not re.search("VERSION|VENDOR", name)
            if not name.upper().startswith("SYMHEAP_"):
                yield f"#define {name}{value.rstrip() if is_fixed else ''}"
        elif is_ours and not line.startswith("#"):
            text += line + " "
    for statement in re.findall(r"(?:[^;{]|\{[^}]*\})+;", text):
        if "(" not in statement or "{" in statement:
            yield " ".join(statement.split())


def prototypes(header: Path) -> dict[str, str]:
    """Each routine's prototype as the compiler sees it, which is without parameter names."""
    with tempfile.NamedTemporaryFile("r") as listing:
        options = ["-std=c11", "-fsyntax-only", "-xc", "-aux-info", listing.name]
        run("gcc", *options, "-I", header.parent, header)
        found = re.findall(r"\*/ extern (.*?(\w+) \(.*);", Path(listing.name).read_text())
    return {name: prototype for prototype, name in found}


def library_lines(library: Path, headers: list[Path]) -> set[str]:
    """A library's exported symbols, each with its prototype, and the rest of its headers."""
    declared = {name: text for header in headers for name, text in prototypes(header).items()}
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    lines = {name: declared.get(name, f"symbol {name}") for name in symbols}
    # A profiling twin with the same prototype shares its routine's line.
    for name in symbols:
        if name in lines and lines.get(f"p{name}") == lines[name].replace(name, f"p{name}", 1):
            del lines[f"p{name}"]
            lines[name] += " +p"
    return {*lines.values(), *(line for header in headers for line in declarations(header))}


def c_lines() -> set[str]:
    """The interfaces of libsymheap and librofi, as `make install` leaves them."""
    prefix = TARGET / "interface/prefix"
    variables = {"CARGO_TARGET_DIR": str(TARGET), "MAKEFLAGS": "", "DESTDIR": ""}
    run("make", "install", PROFILE="dev", PREFIX=str(prefix), CARGO_TERM_QUIET="true", **variables)
    shmem = [prefix / f"include/{name}.h" for name in ("shmem", "shmemx", "pshmem", "pshmemx")]
    rofi = library_lines(prefix / "lib/librofi.so", [prefix / "include/rofi.h"])
    return library_lines(prefix / "lib/libsymheap.so", shmem) | rofi


def main() -> int:
    """Prints what is missing, and returns the exit status."""
    listers = {"rust": rust_lines, "c": c_lines}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true")
    parser.add_argument("languages", nargs="*", default=list(listers))
    arguments, status = parser.parse_args(), 0
    if unknown := set(arguments.languages) - listers.keys():
        parser.error(f"there is no interface {unknown.pop()!r}; give rust or c")
    for language in arguments.languages:
        lines, file = listers[language](), RELEASED / f"{language}.txt"
        if arguments.record:
            file.write_text("".join(f"{line}\n" for line in sorted(lines)))
        for line in file.read_text().splitlines():
            if line not in lines:
                print(f"gone or changed since the release: {line}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
