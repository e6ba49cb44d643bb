//! Counts the words of `k` bases in DNA with a distributed map, and then looks some of them up.
//!
//! ```text
//! SYMHEAP_NPES=4 cargo run --release --features serde --example kmers -- --fasta genome.fa
//! ```

#![forbid(unsafe_code)]

mod common;

use common::random;
use std::collections::HashMap;
use std::error::Error;
use std::path::Path;
use std::time::Instant;
use symheap::prelude::*;

const BASES: &[u8; 4] = b"ACGT";
/// It stands between records, and for a base that is not known. No word includes it.
const GAP: u8 = b'N';

/// All records of a FASTA file, with a gap before each.
fn read_fasta(path: &Path) -> Result<Vec<u8>, String> {
    let name = path.display();
    let text =
        std::fs::read_to_string(path).map_err(|cause| format!("cannot read {name}: {cause}"))?;
    let mut bases = Vec::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
        let is_sequence = line
            .bytes()
            .all(|c| c.is_ascii_alphabetic() || b"-*".contains(&c));
        match line.bytes().next() {
            _ if line.contains('\r') => {
                return Err(format!("{name} ends lines with CR alone; save it with LF"));
            }
            None | Some(b';') => {}
            Some(b'>') => bases.push(GAP),
            _ if is_sequence && !bases.is_empty() => {
                bases.extend(line.to_ascii_uppercase().replace('U', "T").bytes());
            }
            _ => {
                return Err(format!(
                    "line {number} of {name} is neither a `>` header nor the bases after one"
                ));
            }
        }
    }
    Ok(bases)
}

/// Reads of 100 bases from a random genome, which they cover about ten times.
fn generate(reads: usize) -> Vec<u8> {
    let starts = (0..reads).map(|read| random::below(!read, 10 * reads));
    let read = |start| {
        (start..start + 100)
            .map(|at| BASES[random::below(at, 4)])
            .chain([GAP])
    };
    starts.flat_map(read).collect()
}

/// Each word, with two bits for a base.
fn words(bases: &[u8], k: usize) -> impl Iterator<Item = u64> {
    let (mut word, mut len) = (0u64, 0);
    bases.iter().filter_map(move |base| {
        let code = BASES.iter().position(|known| known == base);
        (word, len) = code.map_or((0, 0), |code| (word << 2 | code as u64, len + 1));
        (len >= k).then_some(word & u64::MAX >> (64 - 2 * k))
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut options = common::Options::new("Counts k-mers in a distributed map.");
    let fasta = options.path("fasta", "the sequences, in place of generated reads");
    let reads = options.count("reads", "reads to generate", 100_000, [1, 1 << 32]);
    let k = options.count("k", "bases in a word", 21, [1, 32]);
    options.finish();

    let world = symheap::init()?;
    let (me, n) = (world.my_pe(), world.n_pes());
    let bases = world.agree(fasta.map_or_else(|| Ok(generate(reads)), |path| read_fasta(&path)))?;
    let mine = &bases[me * bases.len() / n..bases.len().min((me + 1) * bases.len() / n + k - 1)];

    let started = Instant::now();
    let mut counts = world.alloc_map::<u64, u64>()?;
    counts.update(words(mine, k).map(|word| (word, 1)), |count, more| {
        *count += more
    });
    let seconds = started.elapsed().as_secs_f64();

    // Each PE looks up a sample of its words, and counts those again by itself.
    let mut sample: HashMap<_, _> = words(mine, k).step_by(97).map(|word| (word, 0)).collect();
    words(&bases, k).for_each(|word| _ = sample.entry(word).and_modify(|count| *count += 1));
    let found = counts.get_many(sample.keys());
    if !world.all(found.into_iter().eq(sample.values().copied().map(Some))) {
        return Err("the map's counts differ from a serial count".into());
    }
    let (sums, commonest) = counts.local_phase(|entries| {
        let total = entries.iter().map(|(_, count)| count).sum();
        let commonest = entries.iter().map(|(&word, &count)| (count, word)).max();
        (
            world.reduce([total, entries.len() as u64], Sum),
            world.gather_values(commonest, 0),
        )
    });
    if let Some(commonest) = commonest {
        let ([total, distinct], rate) = (sums, sums[0] as f64 / seconds / 1e6);
        println!("kmers: {total} of length {k}, {distinct} distinct, {n} PEs, {rate:.1} M/s");
        let (count, word) = commonest
            .into_iter()
            .flatten()
            .max()
            .ok_or("the input has no word that long")?;
        let letters = (0..k)
            .rev()
            .map(|at| BASES[(word >> (2 * at)) as usize % 4] as char);
        println!(
            "verified: {} occurs {count} times",
            String::from_iter(letters)
        );
    }
    Ok(())
}
