//! The entries of a submission ring: a label, the loan for the answer if there is one, and a command.

use super::ring::{Reader, Ring};
use crate::job::Pe;
use crate::transport::base::context::Ctx;
use crate::transport::base::loan::Loan;

/// One small operation.
pub(crate) struct Submission<'a> {
    pub pe: Pe,
    pub ctx: Ctx,
    /// At most 255 words.
    pub command: &'a [u64],
    /// Where the answer goes, if the command fetches.
    pub answer: Option<Loan>,
}

/// The first word of an entry. Runs of equal labels go to one frame in one step.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Label(u64);

impl Submission<'_> {
    /// The words that it takes in a ring.
    #[inline(always)]
    pub fn len(&self) -> usize {
        1 + self.answer.as_ref().map_or(0, |_| Loan::WORDS) + self.command.len()
    }

    /// # Safety
    /// The ring has room for it, and no other thread writes to the ring meanwhile.
    #[inline(always)]
    pub unsafe fn write_to(self, ring: &Ring) {
        ring.push(|cursor| {
            cursor.write(
                u64::from(self.pe.0)
                    | u64::from(self.ctx.0) << 32
                    | (self.command.len() as u64) << 40
                    | u64::from(self.answer.is_some()) << 63,
            );
            if let Some(answer) = self.answer {
                answer
                    .into_words()
                    .iter()
                    .for_each(|&word| cursor.write(word));
            }
            self.command.iter().for_each(|&word| cursor.write(word));
        });
    }
}

impl Label {
    /// The label of the next entry, without moving on.
    #[inline(always)]
    pub fn peek(reader: &Reader) -> Option<Self> {
        reader.peek().map(Self)
    }

    pub fn pe(self) -> Pe {
        Pe(self.0 as u32)
    }

    pub fn ctx(self) -> Ctx {
        Ctx((self.0 >> 32) as u8)
    }

    /// The length of the command.
    pub fn words(self) -> usize {
        (self.0 >> 40) as u8 as usize
    }

    pub fn fetches(self) -> bool {
        self.0 >> 63 != 0
    }

    /// Moves past this label to the entry's command, and returns the loan for its answer.
    #[inline(always)]
    pub fn open(self, reader: &mut Reader) -> Option<Loan> {
        reader.read();
        // SAFETY: `write_to` put a loan behind such a label, and a ring is read only once.
        (self.fetches())
            .then(|| unsafe { Loan::from_words(std::array::from_fn(|_| reader.read())) })
    }

    /// Moves the open entry's command to `frame`.
    #[inline(always)]
    pub fn read_command(self, reader: &mut Reader, frame: &mut Vec<u64>) {
        frame.extend((0..self.words()).map(|_| reader.read()));
    }
}
