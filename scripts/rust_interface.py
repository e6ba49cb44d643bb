"""Lists a crate's public items from rustdoc's JSON, one promise to a line.

An item appears under each public path that leads to it, and types appear by their public names.
So the lines stay the same when code moves between private modules, and when items are added.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

Json = Any

# The compiler implements these by itself, and stable code cannot name them.
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}
PRIVATE = "(private)"


def variant(value: Json) -> tuple[str, Json]:
    """The name and the content of one of rustdoc's enums."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def listed(parts: Iterable[str], before: str = "", after: str = "") -> str:
    """The parts with commas between them, or nothing if there is none."""
    text = ", ".join(parts)
    return before + text + after if text else ""


def elided(line: str) -> str:
    """Writes an `impl`'s lifetime that has a single use as `'_`, which means the same."""
    head = re.match(r"impl<([^>]*)>(.*)", line)
    if not head:
        return line
    kept, rest = [], head[2]
    for name in head[1].split(", "):
        anonymous, uses = re.subn(rf"{re.escape(name)}\b", "'_", rest)
        if name.startswith("'") and uses == 1:
            rest = anonymous
        else:
            kept.append(name)
    return "impl" + listed(kept, "<", ">") + rest


class Interface:
    """The public interface of one crate."""

    def __init__(self, document: Json) -> None:
        self.index = {int(key): item for key, item in document["index"].items()}
        self.paths = {int(key): path for key, path in document["paths"].items()}
        root = self.index[document["root"]]
        self.exports = list(self.exports_of(root, root["name"]))
        self.names = {item["id"]: path.split("::")[-1] for path, item in self.exports}

    def exports_of(self, module: Json, prefix: str) -> Iterator[tuple[str, Json]]:
        """Each item below `module` with its public path."""
        for item in (self.index[key] for key in module["inner"]["module"]["items"]):
            name = item["name"]
            if use := item["inner"].get("use"):
                name, target = use["name"], self.index.get(use["id"])
                item = target if target and target["crate_id"] == 0 else item
                if use["is_glob"] and "module" in item["inner"]:
                    yield from self.exports_of(item, prefix)
                    continue
            yield f"{prefix}::{name}", item
            if "module" in item["inner"]:
                yield from self.exports_of(item, f"{prefix}::{name}")

    def path(self, path: Json) -> str:
        """A type or a trait, with its arguments."""
        known = self.paths.get(path["id"])
        foreign = known["path"][-1] if known and known["crate_id"] != 0 else PRIVATE
        name: str = self.names.get(path["id"], foreign)
        # The two bounds are met by the same types, and each implies the other.
        name = "Pod" if name == "Element" else name
        return name + self.arguments(path["args"])

    def arguments(self, arguments: Json) -> str:
        """What follows a path in brackets."""
        if not arguments:
            return ""
        kind, inner = variant(arguments)
        if kind == "parenthesized":
            return self.call(map(self.type, inner["inputs"]), inner["output"])
        parts = [self.term(argument) for argument in inner["args"]]
        for constraint in inner["constraints"]:
            how, what = variant(constraint["binding"])
            value = f" = {self.term(what)}" if how == "equality" else f": {self.sum(what)}"
            parts.append(constraint["name"] + value)
        return listed(parts, "<", ">")

    def term(self, term: Json) -> str:
        """A type, a lifetime or a constant."""
        kind, inner = variant(term)
        if kind == "type":
            return self.type(inner)
        return str(inner if kind == "lifetime" else inner["expr"])

    def call(self, inputs: Iterable[str], output: Json) -> str:
        """The parameters and the result of a function."""
        return f"({listed(inputs)})" + (f" -> {self.type(output)}" if output else "")

    def signature(self, signature: Json) -> str:
        """As `call`. Of the parameters' names, only `self` matters to a caller."""
        inputs = (("self: " if n == "self" else "") + self.type(t) for n, t in signature["inputs"])
        return self.call(inputs, signature["output"])

    def type(self, value: Json) -> str:
        """A type, as source code would have it."""
        kind, inner = variant(value)
        match kind:
            case "generic" | "primitive":
                return str(inner)
            case "resolved_path":
                return self.path(inner)
            case "tuple":
                return f"({listed(map(self.type, inner))})"
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {inner['len']}]"
            case "borrowed_ref":
                lifetime = f"{inner['lifetime']} " if inner["lifetime"] else ""
                return f"&{lifetime}{'mut ' * inner['is_mutable']}{self.type(inner['type'])}"
            case "raw_pointer":
                return f"*{'mut' if inner['is_mutable'] else 'const'} {self.type(inner['type'])}"
            case "impl_trait":
                return f"impl {self.sum(inner)}"
            case "dyn_trait":
                return "dyn " + " + ".join(sorted(self.path(t["trait"]) for t in inner["traits"]))
            case "function_pointer":
                return "fn" + self.signature(inner["sig"])
            case "qualified_path":
                return f"{self.type(inner['self_type'])}::{inner['name']}"
        raise ValueError(f"rustdoc has a new kind of type: {value}")

    def bounds(self, bounds: Json) -> Iterator[str]:
        """Each of the traits and lifetimes that bound a type."""
        for kind, inner in map(variant, bounds):
            if kind == "trait_bound":
                yield "?" * (inner["modifier"] == "maybe") + self.path(inner["trait"])
            elif kind == "use":
                yield f"use<{listed(variant(captured)[1] for captured in inner)}>"
            else:
                yield inner

    def sum(self, bounds: Json) -> str:
        """Bounds, in an order that does not depend on the source."""
        return " + ".join(sorted(self.bounds(bounds)))

    def generics(self, generics: Json) -> tuple[str, str]:
        """The parameters, and a `where` clause with all bounds, wherever they were written."""
        names, rules = [], set[str]()
        for parameter in generics["params"]:
            name, (kind, inner) = parameter["name"], variant(parameter["kind"])
            if kind == "const":
                names.append(f"const {name}: {self.type(inner['type'])}")
            elif kind == "lifetime":
                names.append(name)
                rules.update(f"{name}: {other}" for other in inner["outlives"])
            elif not inner["is_synthetic"]:
                default = inner["default"]
                names.append(f"{name} = {self.type(default)}" if default else name)
                rules.update(f"{name}: {bound}" for bound in self.bounds(inner["bounds"]))
        for kind, inner in map(variant, generics["where_predicates"]):
            if kind == "bound_predicate":
                subject = self.type(inner["type"])
                rules.update(f"{subject}: {bound}" for bound in self.bounds(inner["bounds"]))
            else:
                rules.update(f"{inner['lifetime']}: {other}" for other in inner["outlives"])
        return listed(names, "<", ">"), listed(sorted(rules), " where ")

    def fields(self, path: str, item: Json, shape: Json) -> Iterator[str]:
        """The fields of a struct or a variant, and whether users may write all of them."""
        kind, inner = variant(shape)
        keys = inner["fields"] if isinstance(inner, dict) else inner or []
        fields = [self.index[key] for key in keys if key is not None]
        for field in fields:
            yield f"field {path}::{field['name']}: {self.type(field['inner']['struct_field'])}"
        is_hidden = None in keys or (isinstance(inner, dict) and inner["has_stripped_fields"])
        if not is_hidden and "non_exhaustive" not in item["attrs"]:
            yield f"exhaustive {kind} {path} {{{listed(field['name'] for field in fields)}}}"

    def is_sealed(self, trait: Json) -> bool:
        """Whether a trait needs one that users cannot name."""
        for key in (b["trait_bound"]["trait"]["id"] for b in trait["bounds"] if "trait_bound" in b):
            if key in self.names:
                if self.is_sealed(self.index[key]["inner"]["trait"]):
                    return True
            elif self.paths.get(key, {"crate_id": 0})["crate_id"] == 0:
                return True
        return False

    def trait(self, path: str, trait: Json) -> Iterator[str]:
        """What a trait gives to its users, and asks of those who implement it."""
        supertraits = sorted(self.bounds(trait["bounds"]))
        yield from (f"supertrait {path}: {name}" for name in supertraits if PRIVATE not in name)
        if trait["is_dyn_compatible"]:
            yield f"dyn {path}"
        required = []
        for member in (self.index[key] for key in trait["items"]):
            yield from self.item(f"{path}::{member['name']}", member)
            _, inner = variant(member["inner"])
            if not inner.get("has_body", inner.get("value", inner.get("type"))):
                required.append(member["name"])
        if not self.is_sealed(trait):
            unsafe = "unsafe " * trait["is_unsafe"]
            yield f"{unsafe}implementable {path} {{{listed([*supertraits, *sorted(required)])}}}"

    def implementation(self, block: Json) -> Iterator[str]:
        """An `impl` of a public trait, or the members of an inherent one."""
        trait = self.path(block["trait"]) if block["trait"] else ""
        if block["blanket_impl"] or block["is_negative"] or trait in UNSTABLE_TRAITS:
            return
        parameters, rules = self.generics(block["generics"])
        subject = (f"{trait} for " if trait else "") + self.type(block["for"])
        if PRIVATE in subject:
            return
        head = f"impl{parameters} {subject}{rules}"
        if trait:
            yield head
        for member in (self.index[key] for key in block["items"]):
            if not trait or "assoc_type" in member["inner"]:
                yield from (f"{head} {{ {line} }}" for line in self.item(member["name"], member))

    def item(self, path: str, item: Json) -> Iterator[str]:
        """The lines of one item."""
        kind, inner = variant(item["inner"])
        inner = inner if isinstance(inner, dict) else {}
        parameters, rules = self.generics(inner["generics"]) if "generics" in inner else ("", "")
        if kind == "function":
            words = "".join(f"{w} " for w in ("async", "unsafe") if inner["header"][f"is_{w}"])
            yield f"{words}fn {path}{parameters}{self.signature(inner['sig'])}{rules}"
            if inner["header"]["is_const"]:
                yield f"const fn {path}"
            return
        value = f": {self.type(inner['type'])}" if inner.get("type") else ""
        yield f"{kind} {path}{parameters}{value}{rules}"
        if kind in ("struct", "variant"):
            yield from self.fields(path, item, inner["kind"])
        elif kind == "enum":
            members = [self.index[key] for key in inner["variants"]]
            for member in members:
                yield from self.item(f"{path}::{member['name']}", member)
            if "non_exhaustive" not in item["attrs"]:
                yield f"exhaustive enum {path} {{{listed(member['name'] for member in members)}}}"
        elif kind == "trait":
            yield from self.trait(path, inner)
        elif kind == "assoc_type":
            yield from (f"assoc_type {path}: {bound}" for bound in self.bounds(inner["bounds"]))
        for key in inner.get("impls", []) + inner.get("implementations", []):
            yield from self.implementation(self.index[key]["inner"]["impl"])

    def lines(self) -> set[str]:
        """Every promise."""
        return {elided(line) for path, item in self.exports for line in self.item(path, item)}
