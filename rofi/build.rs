//! Names the shared library, and keeps it loaded: its thread and its exit handler outlive `dlclose`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,librofi.so.0,-z,nodelete");
}
