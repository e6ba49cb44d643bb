//! Property tests of the decoder.

use super::encode::*;
use super::fuzz::{Effect, FILL, READABLE, WRITABLE, check_commands, run};
use crate::heap::Offset;
use crate::heap::atomic::{Datatype, Op, Scalar, with_type};
use crate::transport::base::batch::{Batch, Operands};
use bytemuck::{bytes_of, cast_slice, pod_read_unaligned};
use fastrand::Rng;

/// A well-formed frame, and its effect as worked out on plain bytes.
struct Sample {
    words: Vec<u64>,
    effect: Effect,
}

impl Sample {
    fn new(rng: &mut Rng) -> Self {
        let effect = Effect {
            result: Ok(()),
            memory: vec![FILL; READABLE],
            reply: Vec::new(),
            controls: Vec::new(),
        };
        let words = Vec::new();
        let mut sample = Self { words, effect };
        for _ in 0..rng.usize(1..8) {
            let len = rng.usize(..40);
            let bytes: Vec<_> = (0..len).map(|_| rng.u8(..)).collect();
            let (words, effect) = (&mut sample.words, &mut sample.effect);
            match rng.u8(..6) {
                0 => {
                    let at = rng.usize(..=WRITABLE - len);
                    words.extend([Command::Put.at(Offset(at)), len as u64]);
                    push_slice(words, &bytes);
                    effect.memory[at..][..len].copy_from_slice(&bytes);
                }
                1 => {
                    let at = rng.usize(..=READABLE - len);
                    words.extend([Command::Get.at(Offset(at)), len as u64]);
                    push_slice(&mut effect.reply, &effect.memory[at..][..len]);
                }
                2 => {
                    let message: Vec<_> = (0..len / 8).map(|_| rng.u64(..)).collect();
                    words.push(Command::Control.at(Offset(message.len())));
                    words.extend(&message);
                    effect.controls.push(message);
                }
                // Floats are left to the damaged frames: a NaN's bits are not predictable.
                _ => with_type!(Datatype::ALL[rng.usize(..8)], T => sample.add_atomics::<T>(rng)),
            }
        }
        sample
    }

    fn add_atomics<T: Scalar>(&mut self, rng: &mut Rng) {
        let size = size_of::<T>();
        let mut value = || pod_read_unaligned::<T>(&bytes_of(&rng.u128(..))[..size]);
        let (operands, compare) = ([(); 6].map(|()| value()), value());
        let indices = [(); 6].map(|()| rng.u32(..8));
        let (array, fetches) = (size * rng.usize(..=WRITABLE / size - 8), rng.bool());
        let batch = Batch {
            op: Op::ALL[rng.usize(..Op::ALL.len())],
            count: 6,
            indices: rng.bool().then_some(&indices[..]),
            operands: [Operands::Same(operands[0]), Operands::Each(&operands)][rng.usize(..2)],
            compare,
        };
        let operand = |position: usize| match batch.operands {
            Operands::Same(operand) => operand,
            Operands::Each(operands) => operands[position],
        };
        let (first, before) = (rng.usize(..6), self.words.len());
        let part = first..rng.usize(first..=6);
        if part.len() == 1 {
            let at = Offset(array + size * batch.index(first));
            let command = Short::atomic(at, batch.op, [operand(first), compare], fetches);
            self.words.extend(&*command);
        } else {
            push_batch(
                &mut self.words,
                Offset(array),
                &batch,
                part.clone(),
                fetches,
            );
            assert_eq!(self.words.len() - before, batch_len(&batch, part.len()));
        }
        let apply = |position| {
            let place = &mut self.effect.memory[array + size * batch.index(position)..][..size];
            let old = pod_read_unaligned::<T>(place);
            place.copy_from_slice(bytes_of(&old.combine(batch.op, operand(position), compare)));
            old
        };
        let old: Vec<T> = part.map(apply).collect();
        push_slice(&mut self.effect.reply, if fetches { &old } else { &[] });
    }
}

#[test]
fn well_formed_frames_do_what_a_model_does() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..3000 {
        let Sample { words, effect } = Sample::new(&mut rng);
        assert_eq!(run(&words), effect, "{words:x?}");
    }
}

#[test]
fn damaged_frames_stay_inside_their_target() {
    let (mut rng, mut refusals) = (Rng::with_seed(2), std::collections::BTreeSet::new());
    for _ in 0..20_000 {
        let mut words = Sample::new(&mut rng).words;
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..words.len());
            let edge = [WRITABLE, READABLE, usize::MAX, 1 << 61][rng.usize(..4)] as u64;
            let edge = edge.wrapping_sub(rng.u64(..17));
            words[at] = match rng.u8(..4) {
                0 => words[at] ^ 1 << rng.u8(..16),
                1 => words[at] ^ 1 << rng.u8(..64),
                2 => words[at] & 0xffff | edge << 16,
                _ => edge,
            };
        }
        words.truncate(rng.usize(..4 * words.len()));
        refusals.extend(run(&words).result.err());
    }
    assert!(refusals.len() >= 6, "only {refusals:?} were reached");
}

#[test]
fn random_bytes_stay_inside_their_target() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..5000 {
        let word = |_| rng.u64(..) >> rng.u8(..64);
        check_commands(cast_slice(&[(); 12].map(word)));
    }
}

#[test]
fn each_malformed_command_is_refused_with_its_reason_and_changes_nothing() {
    let at = |command: Command, offset| command.at(Offset(offset));
    let sum = |offset| Command::Atomic.typed(Offset(offset), Op::Sum, Datatype::U64, false);
    let batch = Command::Batch.typed(Offset(0), Op::Sum, Datatype::U64, false) | ONE_OPERAND;
    let whole = [at(Command::Get, 0), READABLE as u64];
    let cases: [(&[u64], &str); 12] = [
        (&[0], "unknown command"),
        (&[sum(0) | 31 << 4, 1], "unknown operation"),
        (&[sum(0) | 15 << 9, 1], "unknown type"),
        (&[sum(0)], "truncated"),
        (&[sum(4), 1], "misaligned"),
        (&[sum(WRITABLE), 1], "outside"),
        (&[at(Command::Put, WRITABLE - 1), 2, 1], "outside"),
        (&[at(Command::Get, READABLE - 1), 2], "outside"),
        (&[batch, 1 << 61, 0, 1], "outside"),
        (&[batch | INDEXED, 2, 0, 64 << 32, 1], "outside"),
        (&[at(Command::Control, 2), 1], "truncated"),
        (&[whole, whole].concat(), "too long"),
    ];
    for (words, reason) in cases {
        let effect = run(words);
        assert!(effect.result.unwrap_err().contains(reason), "{words:x?}");
        assert_eq!(effect.memory, [FILL; READABLE]);
    }
}
