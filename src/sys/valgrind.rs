//! Valgrind's client requests: instructions that do nothing on a real processor.
//!
//! The crates for them need Valgrind's headers in order to build.

use rustix::fs::{MemfdFlags, memfd_create};
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;

const RUNNING_ON_VALGRIND: usize = 0x1001;
const CHANGE_OPTION: usize = 0x1203;
/// Memcheck's requests are numbered from the letters `MC`.
const MAKE_MEM_NOACCESS: usize = 0x4d43_0000;
const MAKE_MEM_DEFINED: usize = 0x4d43_0002;

pub(crate) fn is_running() -> bool {
    request(RUNNING_ON_VALGRIND, 0..0) != 0
}

/// The leak check will skip these addresses, and any access to them is an error.
pub(crate) fn mark_unused(addresses: Range<usize>) {
    request(MAKE_MEM_NOACCESS, addresses);
}

/// Takes [`mark_unused`] back.
pub(crate) fn mark_used(addresses: Range<usize>) {
    request(MAKE_MEM_DEFINED, addresses);
}

/// Keeps what libfabric loses out of the leak check. Some providers lose a few hundred bytes for
/// each connection.
pub(crate) fn suppress_leaks_of_libfabric() -> io::Result<()> {
    let mut file = std::fs::File::from(memfd_create("suppressions", MemfdFlags::CLOEXEC)?);
    file.write_all(b"{\nlibfabric\nMemcheck:Leak\n...\nobj:*/libfabric.so*\n}\n")?;
    let option = format!("--suppressions=/proc/self/fd/{}\0", file.as_raw_fd());
    let address = option.as_ptr().expose_provenance();
    request(CHANGE_OPTION, address..address);
    Ok(())
}

/// Returns Valgrind's answer, or 0 without it.
fn request(code: usize, addresses: Range<usize>) -> usize {
    let arguments = [code, addresses.start, addresses.len(), 0, 0, 0];
    std::cfg_select! {
        target_arch = "x86_64" => {
            let mut answer = 0;
            // SAFETY: the rotations add up to whole turns, and the exchange is of one register.
            unsafe {
                std::arch::asm!(
                    "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
                    in("rax") arguments.as_ptr(), inout("rdx") answer, options(nostack),
                );
            }
            answer
        }
        target_arch = "aarch64" => {
            let mut answer = 0;
            // SAFETY: the rotations add up to whole turns, and the last instruction changes nothing.
            unsafe {
                std::arch::asm!(
                    "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51",
                    "ror x12, x12, #61", "orr x10, x10, x10",
                    in("x4") arguments.as_ptr(), inout("x3") answer, options(nostack),
                );
            }
            answer
        }
        _ => {
            _ = arguments;
            0
        }
    }
}
