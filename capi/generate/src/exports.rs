//! The exported functions, as Rust source: each is one call to its family's body.

use crate::families;
use crate::routine::{Context, Family, Routine};

/// One module for each chapter, so that they are compiled in parallel.
pub fn exports() -> String {
    let chapters = families::standard().into_iter().map(|chapter| chapter.1);
    let mut text = String::new();
    for (number, chapter) in chapters.chain([families::extensions()]).enumerate() {
        text += &format!("mod chapter_{number} {{\nuse super::*;\n");
        let mut aliases = String::new();
        for routine in chapter.iter().flat_map(Family::routines) {
            if !routine.is_written_in_c() {
                text += &function(&routine);
                let name = &routine.name;
                aliases += &format!("\".weak {name}\", \".set {name}, p{name}\",\n");
            }
        }
        // An alias must be in the same object file as its target, hence in the same module.
        text += &format!("std::arch::global_asm!(\n{aliases});\n}}\n");
    }
    text
}

/// Defines the routine under its profiling name. Its ordinary name is a weak alias of that.
fn function(routine: &Routine) -> String {
    let name = &routine.name;
    let element = routine.element.map_or("", |element| element.rust);
    let mut parameters = Vec::new();
    let mut arguments = vec![format!("&{name:?}")];
    if routine.context == Context::Default {
        arguments.push("Ctx::DEFAULT".into());
    }
    for (kind, name) in &routine.parameters {
        let name = name.to_lowercase();
        let kind = rust_type(kind, element);
        // Teams own their scratch memory, so the work arrays of active sets are not used.
        let unused = if name == "psync" || name == "pwrk" {
            "_"
        } else {
            ""
        };
        parameters.push(format!("{unused}{name}: {kind}"));
        match name.as_str() {
            "psync" | "pwrk" | "pe_start" | "logpe_stride" => {}
            "pe_size" => arguments.push("ActiveSet::new(pe_start, logpe_stride, pe_size)".into()),
            "cmp_values" => arguments.push("waits::Each(cmp_values)".into()),
            _ => arguments.push(name),
        }
    }
    let result = match routine.result.trim() {
        "void" => String::new(),
        "SYMHEAP_NORETURN void" => " -> !".into(),
        kind => format!(" -> {}", rust_type(kind, element)),
    };
    format!(
        "#[unsafe(no_mangle)]\nunsafe extern \"C\" fn p{name}({}){result} {{ {}({}) }}\n",
        parameters.join(", "),
        routine.body.replace("TYPE", element),
        arguments.join(", "),
    )
}

fn rust_type(c: &str, element: &str) -> String {
    let c = c.trim();
    if let Some(target) = c.strip_suffix('*') {
        return match target.strip_prefix("const ") {
            Some(target) => format!("*const {}", rust_type(target, element)),
            None => format!("*mut {}", rust_type(target, element)),
        };
    }
    match c {
        "TYPE" => element,
        "void" => "u8",
        "char" => "c_char",
        "int" => "i32",
        "long" => "i64",
        "uint64_t" => "u64",
        "size_t" => "usize",
        "ptrdiff_t" => "isize",
        "shmem_ctx_t" => "Ctx",
        "shmemx_request_t" => "Request",
        "shmemx_bases_t" => "Bases",
        "shmemx_stream_t" => "*mut CudaStream",
        "shmem_team_t" => "TeamHandle",
        "shmem_team_config_t" => "TeamConfig",
        "shmem_ctx_session_config_t" => "SessionConfig",
        _ => panic!("the C type `{c}` has no Rust counterpart"),
    }
    .into()
}
