//! Tests of the collectives, on all PEs. The size is what one PE gives to another, or to a reduction.

use super::catalogue::Collective::{self, *};
use super::data::{Local, Pattern, Word, check};
use super::options::Options;
use super::report::Row;
use super::timing::{seconds_each, timed, transport};
use crate::command::Failure;
use symheap::prelude::*;

pub fn measure(
    world: &World,
    options: &Options,
    collective: Collective,
    size: usize,
) -> Result<Row, Failure> {
    let (me, n, words) = (world.my_pe(), world.n_pes(), size / 8);
    let joined = |pattern: Pattern, index| pattern.at::<u8>(index / size, index % size);
    let sum = |pes, pattern: Pattern, index| {
        (0..pes)
            .map(|pe| pattern.at(pe, index))
            .fold(0, u64::wrapping_add)
    };
    let test = Test { world, options };
    let (latency, iterations) = match collective {
        Barrier => seconds_each(options, 1, |count| {
            Ok(timed(world, || (0..count).for_each(|_| world.barrier())))
        }),
        Broadcast => test.run(
            [size, size],
            if me == 0 { 0 } else { size },
            |from: &mut [u8], into| world.broadcast_in_place(if me == 0 { from } else { into }, 0),
            |pattern, index| pattern.at(0, index),
        ),
        Reduce => test.run(
            [words, words],
            words,
            |from, into| world.reduce_into(from, into, Sum),
            |pattern, index| sum(n, pattern, index),
        ),
        Scan => test.run(
            [words, words],
            words,
            |from, into| {
                into.copy_from_slice(from);
                world.scan_in_place(into, Sum);
            },
            |pattern, index| sum(me + 1, pattern, index),
        ),
        Gather => test.run(
            [size, n * size],
            if me == 0 { n * size } else { 0 },
            |from, into| world.gather_into(from, into, 0),
            joined,
        ),
        Scatter => test.run(
            [n * size, size],
            size,
            |from: &mut [u8], into| world.scatter_into(from, into, 0),
            |pattern, index| pattern.at(0, me * size + index),
        ),
        Allgather => test.run(
            [size, n * size],
            n * size,
            |from, into| world.allgather_into(from, into),
            joined,
        ),
        AllToAll => test.run(
            [n * size, n * size],
            n * size,
            |from: &mut [u8], into| world.all_to_all(from, into),
            |pattern, index| pattern.at(index / size, me * size + index % size),
        ),
    }?;
    let ways = (0..n)
        .filter(|&pe| pe != me)
        .map(|pe| world.shares_host(pe));
    Ok(Row {
        test: collective.name(),
        size,
        iterations,
        window: 1,
        batch: 1,
        latency,
        rate: 1.0 / latency,
        transport: transport(world, ways),
    })
}

struct Test<'a> {
    world: &'a World,
    options: &'a Options,
}

impl Test<'_> {
    /// Times `call` on a source and a destination of these lengths. It leaves `results` elements.
    fn run<T: Word>(
        &self,
        lengths: [usize; 2],
        results: usize,
        call: impl Fn(&mut [T], &mut [T]),
        expected: impl Fn(Pattern, usize) -> T,
    ) -> Result<(f64, usize), Failure> {
        let Self { world, options } = *self;
        let mut source = Local::new(world, lengths[0], options.in_heap)?;
        let mut destination = Local::new(world, lengths[1], options.in_heap)?;
        let (from, into, mut pattern) = (source.get(), destination.get(), Pattern::default());
        seconds_each(options, 1, |count| {
            if options.verify {
                pattern.advance();
                pattern.fill(world.my_pe(), from);
                into.fill(T::zeroed());
            }
            let seconds = timed(world, || (0..count).for_each(|_| call(from, into)));
            if options.verify {
                check(&into[..results], |index| expected(pattern, index))?;
            }
            Ok(seconds)
        })
    }
}
