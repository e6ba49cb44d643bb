//! Why calls are refused.

/// Why a call is refused.
pub type Refusal = Box<dyn std::error::Error>;

#[inline]
pub fn not_null<T>(what: &str, pointer: *const T) -> Result<(), Refusal> {
    if pointer.is_null() {
        return Err(format!("{what} is NULL").into());
    }
    Ok(())
}
