//! Values end to end in a stream of bytes, each behind its length.
//!
//! A length below 255 is one byte. Any other is the byte 255 and four more.

use super::codec::{self, Value};
use super::encoder;
use serde::Serialize;

const LONG: u8 = u8::MAX;
const LONG_HEADER: usize = 5;

/// Appends a short frame if one fits in the capacity of `bytes`, and says whether it did.
#[inline(always)]
pub(super) fn try_append(value: &(impl Serialize + ?Sized), bytes: &mut Vec<u8>) -> bool {
    let Some((header, room)) = bytes.spare_capacity_mut().split_first_mut() else {
        return false;
    };
    let fitting = room.len().min(usize::from(LONG) - 1);
    // `append` names a refusal, when it meets it again.
    let Some(len) = encoder::write(value, &mut room[..fitting]) else {
        return false;
    };
    header.write(len as u8);
    // SAFETY: the header and that many bytes have just been written.
    unsafe { bytes.set_len(bytes.len() + 1 + len) };
    true
}

/// Appends a frame with `value`, which is a `T` or is serialised as one.
pub(super) fn append<T: Value>(value: &(impl Serialize + ?Sized), bytes: &mut Vec<u8>) {
    let start = bytes.len();
    bytes.push(LONG);
    codec::encode::<T>(value, bytes);
    match bytes.len() - start - 1 {
        len if len < usize::from(LONG) => bytes[start] = len as u8,
        len => drop(bytes.splice(start + 1..start + 1, (len as u32).to_le_bytes())),
    }
}

/// The whole frames at the start of some bytes. What is left stays in it.
pub(super) struct Frames<'a>(pub &'a [u8]);

impl<'a> Iterator for Frames<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (header, len) = lens(self.0)?;
        let frame = self.0.get(header..header + len)?;
        self.0 = &self.0[header + len..];
        Some(frame)
    }
}

/// The bytes in the first frame's header and in its value, if the header is whole.
#[inline(always)]
fn lens(bytes: &[u8]) -> Option<(usize, usize)> {
    match *bytes {
        [LONG, a, b, c, d, ..] => Some((LONG_HEADER, u32::from_le_bytes([a, b, c, d]) as usize)),
        [] | [LONG, ..] => None,
        [len, ..] => Some((1, len.into())),
    }
}

/// One sender's stream, which arrives in pieces that may end inside a frame.
#[derive(Clone, Default)]
pub(super) struct Reassembly {
    begun: Vec<u8>,
}

impl Reassembly {
    /// Gives `visit` each frame that `piece` completes.
    #[inline(always)]
    pub fn feed(&mut self, mut piece: &[u8], mut visit: impl FnMut(&[u8])) {
        let completed = self.complete(&mut piece);
        for (is_last, bytes) in [(false, &completed[..]), (true, piece)] {
            let mut frames = Frames(bytes);
            frames.by_ref().for_each(&mut visit);
            if is_last {
                self.begun.extend_from_slice(frames.0);
            }
        }
    }

    /// Adds to the frame that was begun, and returns it if that makes it whole.
    fn complete(&mut self, piece: &mut &[u8]) -> Vec<u8> {
        while !self.begun.is_empty() {
            let whole = lens(&self.begun).map_or(LONG_HEADER, |(header, len)| header + len);
            match (whole - self.begun.len(), piece.len()) {
                (0, _) => return std::mem::take(&mut self.begun),
                (_, 0) => break,
                (missing, len) => {
                    self.begun.extend_from_slice(&piece[..missing.min(len)]);
                    *piece = &piece[missing.min(len)..];
                }
            }
        }
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_come_back_whole_however_the_stream_is_cut() {
        let values = [0, 1, 251, 252, 253, 254, 700, 3].map(|len| "x".repeat(len));
        let mut stream = Vec::with_capacity(300);
        for value in &values {
            if !try_append(value, &mut stream) {
                append::<String>(value, &mut stream);
            }
        }
        for step in 1..300 {
            let (mut reassembly, mut found) = (Reassembly::default(), Vec::<String>::new());
            for piece in stream.chunks(step) {
                reassembly.feed(piece, |frame| found.push(codec::decode(frame, 0)));
            }
            assert_eq!(found, values);
        }
    }
}
