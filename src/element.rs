//! The bound on elements, under a name whose compile error says what to do.

use bytemuck::Pod;

/// Plain data, which symmetric memory and the collectives hold: every type that is [`Pod`], and no
/// other. Write either as a bound.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not plain data (`Pod`), so other PEs cannot read and write its bytes",
    label = "not `Pod`",
    note = "for a struct of numbers and arrays without padding, add `#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]` and `#[repr(C)]`",
    note = "for a `bool`, use `u8`, or `Team::any` and `Team::all`; for a tuple, an array or a struct; for a reference or a `Box`, a `GlobalPtr`",
    note = "for an enum, a `String` or a `Vec`, turn on the feature `serde`, and use `broadcast_value`, `all_to_all_values`, `send_value` or `alloc_value_mailbox`"
)]
pub trait Element: Pod {}

#[diagnostic::do_not_recommend]
impl<T: Pod> Element for T {}
