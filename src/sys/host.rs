//! What is known of this machine.

use std::io;
use std::sync::LazyLock;

/// This machine's name.
pub(crate) fn name() -> String {
    let names = rustix::system::uname();
    names.nodename().to_string_lossy().into_owned()
}

/// The bytes of physical memory.
pub(crate) fn physical_memory() -> usize {
    let info = rustix::system::sysinfo();
    (info.totalram as usize).saturating_mul(info.mem_unit as usize)
}

/// A word that is fit to be a secret.
pub(crate) fn random_u64() -> io::Result<u64> {
    let (mut bytes, flags) = ([0; 8], rustix::rand::GetRandomFlags::empty());
    // The kernel never cuts a request of up to 256 bytes short.
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes, flags))?;
    Ok(u64::from_ne_bytes(bytes))
}

/// Whether the processor is AMD's. The answer is kept, since asking leaves a virtual machine.
pub(crate) fn is_amd() -> bool {
    static IS_AMD: LazyLock<bool> = LazyLock::new(|| {
        std::cfg_select! {
            target_arch = "x86_64" => { std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth" }
            _ => { false }
        }
    });
    *IS_AMD
}

/// Whether `rep movsb`, with which glibc and the kernel copy, is twenty times slower than usual between
/// these addresses. On AMD's processors it is, if the destination lies just past the source within a page.
#[inline]
pub(crate) fn trips_string_copy(from: usize, to: usize) -> bool {
    (1..32).contains(&(to.wrapping_sub(from) % 4096)) && is_amd()
}
