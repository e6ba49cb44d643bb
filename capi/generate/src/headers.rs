//! The headers: the templates in `include/`, filled with prototypes and generic forms.

use std::{fs, io, path::Path};

use crate::families;
use crate::routine::{Context, Family, Routine};

const TEMPLATES: [(&str, &str); 4] = [
    ("shmem.h", include_str!("../include/shmem.h.in")),
    ("pshmem.h", include_str!("../include/pshmem.h.in")),
    ("shmemx.h", include_str!("../include/shmemx.h.in")),
    ("pshmemx.h", include_str!("../include/pshmemx.h.in")),
];

/// Writes every header under `directory`, with the forwarding ones in `mpp/`.
pub fn write_headers(directory: &Path) -> io::Result<()> {
    let chapters = families::standard();
    let extensions = families::extensions();
    let standard = |prefix| -> String {
        let chapter = |(title, families): &(&str, Vec<Family>)| {
            format!("\n/* {title} */\n\n{}", prototypes(families, prefix))
        };
        chapters.iter().map(chapter).collect()
    };
    let all: Vec<&Family> = chapters.iter().flat_map(|chapter| &chapter.1).collect();
    let generic = || all.iter().filter(|family| family.is_generic);
    let routines: Vec<Routine> = all.iter().flat_map(|family| family.routines()).collect();
    let volatile = |write: fn(&Family, &Routine) -> String| -> String {
        // A generic form that has a routine's name takes that one's place.
        let is_hidden = |routine: &Routine| generic().any(|f| f.generic_name() == routine.name);
        let mut text = String::new();
        for family in all.iter().filter(|family| family.takes_volatile) {
            for routine in family.routines().iter().filter(|r| !is_hidden(r)) {
                text += &write(family, routine);
            }
        }
        text
    };
    let fields = [
        ("@VOLATILE_MACROS@\n", volatile(volatile_macro)),
        ("@VOLATILE_OVERLOADS@\n", volatile(volatile_overload)),
        (
            "@NO_VOLATILE_MACROS@\n",
            volatile(|_, routine| format!("#undef {}\n", routine.name)),
        ),
        ("@VERSION@", env!("CARGO_PKG_VERSION").into()),
        ("@ROUTINES@\n", standard("")),
        ("@PROFILED_ROUTINES@\n", standard("p")),
        ("@EXTENSIONS@\n", prototypes(&extensions, "")),
        ("@PROFILED_EXTENSIONS@\n", prototypes(&extensions, "p")),
        ("@GENERICS@\n", generic().map(|f| selection(f)).collect()),
        (
            "@OVERLOADS@\n",
            generic().map(|f| overloads(f, &routines)).collect(),
        ),
    ];

    fs::create_dir_all(directory.join("mpp"))?;
    for (name, template) in TEMPLATES {
        let fill = |text: String, (field, value): &(&str, String)| text.replace(field, value);
        fs::write(
            directory.join(name),
            fields.iter().fold(template.into(), fill),
        )?;
        fs::write(
            directory.join("mpp").join(name),
            format!("#include \"../{name}\"\n"),
        )?;
    }
    Ok(())
}

fn prototypes(families: &[Family], prefix: &str) -> String {
    let mut text = String::new();
    for family in families {
        for routine in family.routines() {
            let signature = signature(&routine, &format!("{prefix}{}", routine.name));
            text += &format!("{}SYMHEAP_API {signature};\n", mark(family));
        }
    }
    text
}

fn mark(family: &Family) -> &'static str {
    if family.is_deprecated {
        "SYMHEAP_DEPRECATED "
    } else {
        ""
    }
}

fn signature(routine: &Routine, name: &str) -> String {
    let list: Vec<_> = routine
        .parameters
        .iter()
        .map(|(kind, name)| format!("{kind}{name}"))
        .collect();
    let list = if list.is_empty() {
        "void".into()
    } else {
        list.join(", ")
    };
    let element = routine.element.map_or("", |element| element.c);
    format!("{}{name}({list})", routine.result).replace("TYPE", element)
}

/// The family's routines, without those whose type is another name for an earlier one.
fn distinct(family: &Family) -> Vec<Routine> {
    let key = |routine: &Routine| (routine.context, routine.element.map(|e| e.same_as));
    let mut kept: Vec<Routine> = Vec::new();
    for routine in family.routines() {
        if !kept.iter().any(|earlier| key(earlier) == key(&routine)) {
            kept.push(routine);
        }
    }
    kept
}

/// The C11 macro that picks a routine by its first arguments.
fn selection(family: &Family) -> String {
    let (given, plain): (Vec<_>, Vec<_>) = distinct(family)
        .into_iter()
        .partition(|routine| routine.context == Context::Given);
    let by_type = |routines: &[Routine]| {
        let mut text = String::from("_Generic(SYMHEAP_ELEMENT(__VA_ARGS__, 0)");
        for routine in routines {
            let Some(element) = routine.element else {
                return routine.name.clone();
            };
            text += &format!(", \\\n        {}: {}", element.c, routine.name);
        }
        text + ")"
    };
    let choice = if given.is_empty() {
        by_type(&plain)
    } else {
        format!(
            "_Generic(SYMHEAP_FIRST(__VA_ARGS__, 0), \\\n    shmem_ctx_t: {}, \\\n    default: {})",
            by_type(&given),
            by_type(&plain)
        )
    };
    let name = family.generic_name();
    if family.takes_volatile {
        // The choice has checked the pointer's type.
        let choice = choice.replace("__VA_ARGS__", "p, 0");
        return format!("#define {name}(p, ...) {choice}(SYMHEAP_CAST(void, p), __VA_ARGS__)\n");
    }
    format!("#define {name}(...) {choice}(__VA_ARGS__)\n")
}

/// The type that the first argument points to.
fn pointee(routine: &Routine) -> String {
    let element = routine.element.map_or("", |element| element.c);
    let pointer = routine.parameters[0].0.replace("TYPE", element);
    pointer.trim_end_matches([' ', '*']).into()
}

/// The C macro that takes `volatile` off the first argument.
fn volatile_macro(_: &Family, routine: &Routine) -> String {
    let (name, pointee) = (&routine.name, pointee(routine));
    let [rest, passed] = match routine.parameters.len() {
        1 => ["", ""],
        _ => [", ...", ", __VA_ARGS__"],
    };
    format!("#define {name}(p{rest}) {name}(SYMHEAP_PLAIN({pointee}, p){passed})\n")
}

/// An inline C++ function, which takes a pointer to `volatile` and passes a plain one to `callee`.
fn forwarder(routine: &Routine, name: &str, pointee: &str, callee: &str) -> String {
    let mut arguments: Vec<_> = routine.parameters.iter().map(|p| p.1.clone()).collect();
    arguments[0] = format!("const_cast<{pointee} *>({})", arguments[0]);
    let mut routine = routine.clone();
    routine.parameters[0].0 = format!("volatile {pointee} *");
    let (head, arguments) = (signature(&routine, name), arguments.join(", "));
    format!("inline {head} {{ return {callee}({arguments}); }}\n")
}

/// In C++, calls go to a second name for the routine's symbol, which is overloaded. So the first one
/// keeps a single address, and a program's own definition still replaces the routine.
fn volatile_overload(family: &Family, routine: &Routine) -> String {
    let (name, mark) = (&routine.name, mark(family));
    let second = format!("symheap_{name}");
    format!(
        "extern \"C\" {mark}SYMHEAP_API {} __asm__(\"{name}\");\n\
         template <class T> {mark}{}\
         #define {name}(...) {second}(__VA_ARGS__)\n",
        signature(routine, &second),
        forwarder(routine, &second, "T", &second),
    )
}

/// The C++ overloads, apart from one that a C routine of the same name already provides.
fn overloads(family: &Family, all: &[Routine]) -> String {
    let name = family.generic_name();
    let namesake = all.iter().find(|routine| routine.name == name);
    let mut text = String::new();
    for routine in distinct(family) {
        let head = signature(&routine, &name);
        if family.takes_volatile {
            text += &forwarder(&routine, &name, &pointee(&routine), &routine.name);
        }
        if namesake.is_some_and(|namesake| signature(namesake, &name) == head) {
            continue;
        }
        let arguments: Vec<_> = routine.parameters.iter().map(|p| p.1.as_str()).collect();
        let call = format!("{}({})", routine.name, arguments.join(", "));
        text += &format!("{}inline {head} {{ return {call}; }}\n", mark(family));
    }
    text
}
