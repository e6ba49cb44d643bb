//! Packs every PE's record into one string of bytes.
//!
//! Neighbouring PEs' records differ in a few bytes, and a PMI-1 value holds under 700, so a record
//! is stored as changes to the one before it: its length in two bytes, then runs of
//! `[bytes kept, bytes replaced, the replacements]` until it is complete.

/// The longest record.
pub(crate) const MAX_RECORD: usize = u16::MAX as usize;

/// Packs records of at most [`MAX_RECORD`] bytes.
pub(crate) fn pack(records: &[Vec<u8>]) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut previous: &[u8] = &[];
    for record in records {
        let len = u16::try_from(record.len()).expect("records are checked on arrival");
        packed.extend(len.to_le_bytes());
        let same = |at: usize| previous.get(at) == record.get(at);
        // A new run costs two bytes, so a shorter match is not worth one.
        let worth_keeping = |at: usize| (at..record.len().min(at + 3)).all(same);
        let mut at = 0;
        while at < record.len() {
            let kept = (at..record.len())
                .take(255)
                .take_while(|&i| same(i))
                .count();
            at += kept;
            let changed = (at..record.len())
                .take(255)
                .take_while(|&i| !worth_keeping(i))
                .count();
            packed.extend([kept as u8, changed as u8]);
            packed.extend(&record[at..at + changed]);
            at += changed;
        }
        previous = record;
    }
    packed
}

/// The records, if `packed` holds exactly `count` of them.
pub(crate) fn unpack(mut packed: &[u8], count: usize) -> Option<Vec<Vec<u8>>> {
    let mut records: Vec<Vec<u8>> = Vec::new();
    for _ in 0..count {
        let len = u16::from_le_bytes(packed.split_off(..2)?.try_into().ok()?).into();
        let previous = records.last().map_or(&[][..], Vec::as_slice);
        let mut record = Vec::with_capacity(len);
        while record.len() < len {
            let run = packed.split_off(..2)?;
            if run[0] > 0 {
                record.extend(previous.get(record.len()..)?.get(..run[0].into())?);
            }
            record.extend(packed.split_off(..usize::from(run[1]))?);
        }
        if record.len() > len {
            return None;
        }
        records.push(record);
    }
    packed.is_empty().then_some(records)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn similar_records(rng: &mut fastrand::Rng) -> Vec<Vec<u8>> {
        let mut record = Vec::new();
        let mut next = |rng: &mut fastrand::Rng| {
            if rng.bool() {
                record.resize_with(rng.usize(..700), || rng.u8(..3));
            }
            for _ in 0..rng.usize(..9).min(record.len()) {
                let at = rng.usize(..record.len());
                record[at] = rng.u8(..);
            }
            record.clone()
        };
        (0..rng.usize(1..9)).map(|_| next(rng)).collect()
    }

    #[test]
    fn unpacking_undoes_packing() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let records = similar_records(&mut rng);
            assert_eq!(unpack(&pack(&records), records.len()), Some(records));
        }
    }

    #[test]
    fn damage_is_refused_or_yields_the_right_count() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..500 {
            let records = similar_records(&mut rng);
            let (mut packed, count) = (pack(&records), records.len());
            assert_eq!(unpack(&packed, count + 1), None);
            assert_eq!(unpack(&packed, count - 1), None);
            let at = rng.usize(..packed.len());
            assert_eq!(unpack(&packed[..at], count), None);
            packed[at] = rng.u8(..);
            assert!(unpack(&packed, count).is_none_or(|records| records.len() == count));
        }
    }

    #[test]
    fn a_record_costs_little_more_than_its_differences() {
        let record = |pe: u32| [&[7; 300][..], &pe.to_le_bytes(), &[9; 296]].concat();
        let records: Vec<_> = (0..1000).map(record).collect();
        assert!(pack(&records).len() < 16 * records.len());
    }
}
