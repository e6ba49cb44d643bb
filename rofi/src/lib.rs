//! ROFI 0.5's C interface. `include/rofi.h` describes each function.
//!
//! # Safety
//! A pointer that is not null is valid for the length that goes with it, for as long as the header
//! says that it is used.

#![allow(
    clippy::missing_safety_doc,
    reason = "the crate states the conditions once"
)]

mod atomics;
mod error;
mod job;
mod memory;
mod regions;
mod setup;
mod transfer;
