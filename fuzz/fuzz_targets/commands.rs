//! Feeds arbitrary bytes to the decoder of the commands that PEs send each other over libfabric.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| symheap::__private::check_commands(bytes));
