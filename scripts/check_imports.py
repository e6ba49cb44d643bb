#!/usr/bin/env python3
"""Fails if source files import each other in a circle, or if a layer uses one above it.

Usage: scripts/check_imports.py [PREFIX...]

With prefixes, such as src/team, only the findings that touch those paths count. A file imports
the file that defines an item which it names, through any re-exports. Test modules, comments and
re-exports themselves import nothing. Method calls are not followed.
"""

import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CRATES = ["src/lib.rs", "src/bin/symheap/main.rs", "capi/src/lib.rs", "rofi/src/lib.rs"]

# The modules of each folder, lowest layer first. Those of one layer may use each other.
LAYERS = {
    "src": [
        "sys",
        "element error origin record sync config",
        "launch",
        "boot",
        "job",
        "lock",
        "heap op trace",
        "transport",
        "team",
        "sym",
        "halo irregular message nonblocking",
        "runtime",
        "array value cuda",
        "bridge mpi testing threads",
    ],
    "src/transport": [
        "base",
        "shm",
        "fabric",
        "net",
        "tagged",
        "progress",
        "wait",
        "rma server",
        "life summary",
    ],
}

TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?\*/
      | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes) | [bc]?"(?:\\.|[^"\\])*" | b?'(?:\\.[^']*|[^'\\])'
      | (?P<code>'?\w+ | :: | \.\. | \S)""",
    re.VERBOSE | re.DOTALL,
)
ITEM_KEYWORDS = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}
CLOSERS = {"(": ")", "[": "]", "{": "}"}

Names = tuple[str, ...]
Imports = dict[str, dict[str, str]]
"""For each file, the files that it imports, each with one path that does."""


@dataclass(eq=False)
class Module:
    """What a module defines, imports and mentions."""

    file: Path
    parent: "Module | None"
    children: dict[str, "Module"] = field(default_factory=dict)
    items: set[str] = field(default_factory=set)
    aliases: dict[str, list[Names]] = field(default_factory=dict)
    globs: list[Names] = field(default_factory=list)
    mentions: set[Names] = field(default_factory=set)

    def walk(self) -> Iterator["Module"]:
        """This module and all below it."""
        yield self
        for child in self.children.values():
            yield from child.walk()


def tokens_of(file: Path) -> list[str]:
    """The file's words and punctuation, without comments and literal text."""
    return [match["code"] for match in TOKEN.finditer(file.read_text()) if match["code"]]


def after_group(tokens: list[str], at: int) -> int:
    """The position after the bracket that closes the one at `at`."""
    at, closer = at + 1, CLOSERS[tokens[at]]
    while tokens[at] != closer:
        at = after_group(tokens, at) if tokens[at] in CLOSERS else at + 1
    return at + 1


def after_item(tokens: list[str], at: int) -> int:
    """The position after the item, field or statement that starts at `at`."""
    while at < len(tokens) and tokens[at] not in ("{", ";", "}", ")", "]"):
        at = after_group(tokens, at) if tokens[at] in CLOSERS else at + 1
    return after_group(tokens, at) if tokens[at : at + 1] == ["{"] else at


def use_tree(tokens: deque[str], prefix: Names) -> Iterator[tuple[str, Names]]:
    """Takes one tree of a `use` from `tokens`, and yields each name with its path."""
    while tokens[0] not in (",", "}", ";", "as"):
        token = tokens.popleft()
        if token == "{":
            while tokens[0] != "}":
                yield from use_tree(tokens, prefix)
                if tokens[0] == ",":
                    tokens.popleft()
            tokens.popleft()
            return
        if token != "::" and (token != "self" or not prefix):
            prefix += (token,)
    name = prefix[-1]
    if tokens[0] == "as":
        tokens.popleft()
        name = tokens.popleft()
    yield name, prefix


def read_use(module: Module, tokens: list[str], is_reexport: bool) -> None:
    """Records a `use`, given what follows the keyword."""
    for name, path in use_tree(deque(tokens), ()):
        if name == "*":
            module.globs.append(path[:-1])
        else:
            module.aliases.setdefault(name, []).append(path)
            if not is_reexport:
                module.mentions.add(path)


def read_module(module: Module, tokens: list[str], folder: Path) -> Module:
    """Fills `module` from its tokens. Its children's files are in `folder`."""
    at, depth, public_at = 0, 0, -1
    while at < len(tokens):
        token, following = tokens[at], "".join(tokens[at + 1 : at + 2])
        if token == "#" and following == "[":
            end = after_group(tokens, at + 1)
            is_test = re.match(r"cfg\((all\()?(doc)?test\b", "".join(tokens[at + 2 : end]))
            at = after_item(tokens, end) if is_test else end
        elif token == "pub":
            at = public_at = after_group(tokens, at + 1) if following == "(" else at + 1
        elif token == "use" and following != "<":
            end = tokens.index(";", at) + 1
            read_use(module, tokens[at + 1 : end], public_at == at)
            at = end
        elif token == "mod" and following.isidentifier():
            end, inner = after_item(tokens, at), folder / following
            if tokens[at + 2] == "{":
                file, body = module.file, tokens[at + 3 : end - 1]
            else:
                file = inner / "mod.rs" if (inner / "mod.rs").exists() else inner.with_suffix(".rs")
                body = tokens_of(file)
            module.children[following] = read_module(Module(file, module), body, inner)
            at = end
        elif token.isidentifier():
            if token in ITEM_KEYWORDS and depth == 0:
                module.items.add(following)
            end = at + 1
            while tokens[end : end + 1] == ["::"] and tokens[end + 1].isidentifier():
                end += 2
            # A lone word in lower case that is not called is a variable or a field.
            is_path = end > at + 1 or not token.islower() or following in ("(", "!", "::")
            if is_path and (at == 0 or tokens[at - 1] not in (".", "::", "fn")):
                module.mentions.add(tuple(tokens[at:end:2]))
            at = end
        else:
            depth += (token == "{") - (token == "}")
            at += 1
    return module


def resolve(module: Module, path: Names, trail: frozenset[tuple[Module, Names]]) -> set[Module]:
    """The modules that define what `path` names in `module`. A module itself counts for nothing."""
    if not path or (module, path) in trail or len(trail) > 32:
        return set()
    (name, *rest), trail = path, trail | {(module, path)}
    root = module
    while root.parent:
        root = root.parent
    inner = {"crate": root, "self": module, "super": module.parent, **module.children}.get(name)
    if inner and rest:
        found = resolve(inner, tuple(rest), trail)
        is_known = rest[0] in ("super", *inner.children, *inner.aliases) or inner.globs
        # A name that is not otherwise known was defined there by a macro.
        return found if found or is_known else {inner}
    if name in module.items:
        return {module}
    paths = [(*alias, *rest) for alias in module.aliases.get(name, [])]
    if module.aliases.get(name) == [(name,)]:
        return {module}
    if paths:
        return {found for other in paths for found in resolve(module, other, trail)}
    return {found for glob in module.globs for found in through_glob(module, glob, path, trail)}


def through_glob(
    module: Module, glob: Names, path: Names, trail: frozenset[tuple[Module, Names]]
) -> set[Module]:
    """As `resolve`, if `use glob::*` brings the first name of `path` into `module`."""
    inner: Module | None = module
    for name in glob:
        if inner is None:
            break
        if name == "crate":
            while inner.parent:
                inner = inner.parent
        elif name != "self":
            inner = inner.parent if name == "super" else inner.children.get(name)
    return resolve(inner, path, trail) if inner and path[0] not in ("self", "super") else set()


def read_imports() -> Imports:
    """The imports of every crate."""
    imports: Imports = {}
    for file in (ROOT / crate for crate in CRATES):
        for module in read_module(Module(file, None), tokens_of(file), file.parent).walk():
            used = imports.setdefault(str(module.file.relative_to(ROOT)), {})
            for path in sorted(module.mentions):
                for owner in resolve(module, path, frozenset()):
                    if owner.file != module.file:
                        used.setdefault(str(owner.file.relative_to(ROOT)), "::".join(path))
    return imports


def shortest_circle(imports: Imports, start: str) -> list[str]:
    """The files of the shortest circle through `start`, or none."""
    routes, seen = deque([[start]]), set[str]()
    while routes:
        route = routes.popleft()
        for file in sorted(imports[route[-1]].keys() - seen):
            if file == start:
                return route
            seen.add(file)
            routes.append([*route, file])
    return []


def circles(imports: Imports) -> Iterator[str]:
    """Describes a circle for each file that is in one."""
    found = {frozenset(c): c for file in sorted(imports) if (c := shortest_circle(imports, file))}
    for circle in found.values():
        steps = zip(circle, [*circle[1:], circle[0]], strict=True)
        yield "circle:" + "".join(f"\n  {a} uses {imports[a][b]} from {b}" for a, b in steps)


def module_in(folder: str, file: str) -> str:
    """The module of `folder` that holds `file`, or nothing."""
    path = Path(file)
    return Path(path.relative_to(folder).parts[0]).stem if path.is_relative_to(folder) else ""


def upward_uses(imports: Imports) -> Iterator[str]:
    """Describes each import of a higher layer, and each module of the library that has no layer."""
    for folder, layers in LAYERS.items():
        level = {name: n for n, names in enumerate(layers) for name in names.split()}
        for file, used in sorted(imports.items()):
            own = module_in(folder, file)
            if folder == "src" and own not in (*level, "", "bin", "lib"):
                yield f"layers: {file} is in no layer; add {own} to LAYERS"
            for other, path in sorted(used.items()):
                if own in level and level.get(module_in(folder, other), 0) > level[own]:
                    yield f"layers: {file} uses {path} from {other}, which is above it"


def main(prefixes: list[str]) -> int:
    """Prints the findings, and returns the exit status."""
    imports = read_imports()
    findings = [
        finding
        for finding in (*circles(imports), *upward_uses(imports))
        if any(f" {prefix}" in finding for prefix in prefixes or [""])
    ]
    for finding in findings:
        print(finding, file=sys.stderr)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
