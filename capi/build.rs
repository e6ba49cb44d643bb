//! Generates the exported routines and compiles the part that only C can express.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let include = out.join("include");
    fs::write(out.join("exports.rs"), symheap_capi_generate::exports())?;
    symheap_capi_generate::write_headers(&include)?;

    println!("cargo::rerun-if-changed=c");
    cc::Build::new()
        .file("c/native.c")
        .include(include)
        .std("c11")
        .compile("symheap_native");
    Ok(())
}
