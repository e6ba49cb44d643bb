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
    let fields = [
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
    format!(
        "#define {}(...) {choice}(__VA_ARGS__)\n",
        family.generic_name()
    )
}

/// The C++ overloads, apart from one that a C routine of the same name already provides.
fn overloads(family: &Family, all: &[Routine]) -> String {
    let name = family.generic_name();
    let namesake = all.iter().find(|routine| routine.name == name);
    let mut text = String::new();
    for routine in distinct(family) {
        let head = signature(&routine, &name);
        if namesake.is_some_and(|namesake| signature(namesake, &name) == head) {
            continue;
        }
        let arguments: Vec<_> = routine.parameters.iter().map(|p| p.1.as_str()).collect();
        let call = format!("{}({})", routine.name, arguments.join(", "));
        text += &format!("{}inline {head} {{ return {call}; }}\n", mark(family));
    }
    text
}
