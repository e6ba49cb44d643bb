//! Writes the C headers into the directory that its argument names.

use std::{env, path::Path, process::ExitCode};

fn main() -> ExitCode {
    let Some(directory) = env::args_os().nth(1) else {
        eprintln!("usage: symheap-headers DIRECTORY");
        return ExitCode::FAILURE;
    };
    let directory = Path::new(&directory);
    match symheap_capi_generate::write_headers(directory) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cannot write headers to {}: {error}", directory.display());
            ExitCode::FAILURE
        }
    }
}
