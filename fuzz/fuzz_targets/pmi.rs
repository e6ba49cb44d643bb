//! Feeds arbitrary bytes to the PMI-1 parser and to the unpacker of start-up records.

#![no_main]

// Both modules are private to the library, and depend on nothing else in it.
#[allow(dead_code)]
#[path = "../../src/launch/records.rs"]
mod records;
#[allow(dead_code)]
#[path = "../../src/launch/wire.rs"]
mod wire;

use wire::Message;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert!(
        wire::excerpt(bytes)
            .bytes()
            .all(|byte| matches!(byte, b' '..=b'~'))
    );
    if let Some(message) = Message::parse(bytes) {
        assert!(!message.command().is_empty());
        let _: Option<i32> = message.number("exitcode");
        if let Some(value) = message.get("value") {
            assert!(!value.contains([' ', '\n']));
            assert!(wire::decode(value).is_none_or(|decoded| wire::encode(&decoded) == value));
        }
        assert_eq!(Message::parse(message.as_str().as_bytes()), Some(message));
    }

    if let Some((&count, packed)) = bytes.split_first() {
        let unpacked = records::unpack(packed, count.into());
        assert!(unpacked.is_none_or(|all| all.len() == usize::from(count)));
    }
    let pieces = bytes
        .split(|&byte| byte == b'\n')
        .filter(|piece| piece.len() <= records::MAX_RECORD);
    let all: Vec<_> = pieces.map(<[u8]>::to_vec).collect();
    assert_eq!(records::unpack(&records::pack(&all), all.len()), Some(all));
});
