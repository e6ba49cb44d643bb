//! The RandomAccess benchmark of the HPC Challenge: exclusive-or updates to random words of a table
//! that is spread over all PEs, each one a remote atomic operation.
//!
//! Doing the updates a second time must restore the table. The benchmark forgives 1% of errors;
//! these updates are atomic, so this program forgives none.
//!
//! ```text
//! SYMHEAP_NPES=4 cargo run --release --example gups -- --log-size 24
//! ```

#![forbid(unsafe_code)]

mod common;

use std::error::Error;
use std::time::Instant;
use symheap::prelude::*;

/// The benchmark's random numbers are the powers of x modulo x⁶⁴ + x² + x + 1, over GF(2).
fn times_x(value: u64) -> u64 {
    (value << 1) ^ ((value >> 63) * 0b111)
}

fn multiply(a: u64, b: u64) -> u64 {
    (0..64)
        .rev()
        .fold(0, |product, bit| times_x(product) ^ (((b >> bit) & 1) * a))
}

/// The sequence after its first `skipped` numbers.
fn sequence(skipped: usize) -> impl Iterator<Item = u64> {
    let square_and_step = |power, bit: u32| match multiply(power, power) {
        square if (skipped >> bit) & 1 == 1 => times_x(square),
        square => square,
    };
    let start = (0..usize::BITS).rev().fold(1, square_and_step);
    std::iter::successors(Some(times_x(start)), |&value| Some(times_x(value)))
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut options =
        common::Options::new("Random atomic updates to a table that is spread over all PEs.");
    let log_size = options.count("log-size", "the table has 2^N words in all", 23, [0, 44]);
    let per_word = options.count("updates", "updates for each word", 4, [1, 1 << 16]);
    options.finish();

    let world = symheap::init()?;
    let (me, n) = (world.my_pe(), world.n_pes());
    let words = 1usize << log_size;
    let share = words.div_ceil(n);
    let mut table = world.alloc_slice_with(share, |index| (me * share + index) as u64)?;

    let updates = words * per_word;
    let first = |pe: usize| (updates as u128 * pe as u128 / n as u128) as usize;
    let mine = || sequence(first(me)).take(first(me + 1) - first(me));
    let update = |table: &SymSlice<u64>| {
        for value in mine() {
            let index = value as usize & (words - 1);
            table.on(index / share).at(index % share).xor(value);
        }
        world.barrier();
    };
    let digest = |words: &mut [u64]| words.iter().fold(0, |digest, word| digest ^ word);

    let before = table.exclusive_phase(digest);
    let started = Instant::now();
    update(&table);
    let seconds = started.elapsed().as_secs_f64();

    // The first check would catch a library that loses every update, which passes the second.
    let unexplained =
        before ^ table.exclusive_phase(digest) ^ mine().fold(0, |digest, value| digest ^ value);
    if world.reduce(unexplained, Xor) != 0 {
        return Err("the table does not hold the updates".into());
    }
    update(&table);
    let wrong = table.exclusive_phase(|words| {
        (me * share..)
            .zip(&*words)
            .filter(|&(index, &word)| word != index as u64)
            .count()
    });
    match world.reduce(wrong, Sum) {
        0 if me == 0 => {
            println!("gups: 2^{log_size} words, {updates} updates, {n} PEs");
            println!("verified: {:.4} GUP/s", updates as f64 / seconds / 1e9);
        }
        0 => {}
        wrong => return Err(format!("{wrong} words were not restored").into()),
    }
    Ok(())
}
