//! PMI-1's messages: lines of `key=value` words, one of which is `cmd`.

use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

/// The longest line that every PMI-1 implementation accepts, with its newline.
pub(crate) const MAX_LINE: usize = 1024;

/// The name of the key-value space by which a client knows `symheap run` and its extensions.
pub(crate) const OWN_SPACE: &str = "symheap_run";

/// A line that is text and names a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Message(String);

impl Message {
    /// Parses a line, with or without its newline.
    pub(crate) fn parse(line: &[u8]) -> Option<Self> {
        let line = str::from_utf8(line.strip_suffix(b"\n").unwrap_or(line)).ok()?;
        let message = Self(line.to_owned());
        (!line.contains(['\n', '\0']) && !message.command().is_empty()).then_some(message)
    }

    pub(crate) fn command(&self) -> &str {
        self.get("cmd").unwrap_or_default()
    }

    /// The first value of `key`. Words without `=` occur in servers' error texts, and are skipped.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        let mut words = self.0.split(' ');
        words.find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    pub(crate) fn number<T: FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.parse().ok()
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

/// The start of a line, fit to be quoted in an error.
pub(crate) fn excerpt(line: &[u8]) -> String {
    line[..line.len().min(80)]
        .trim_ascii_end()
        .escape_ascii()
        .to_string()
}

/// Bytes as a value: no space, `=` or `;`, which servers split at.
pub(crate) fn encode(bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub(crate) fn decode(value: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(value).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_gives_back_the_fields_that_it_was_made_of() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let values: Vec<Vec<u8>> = (0..rng.usize(..12))
                .map(|_| (0..rng.usize(..40)).map(|_| rng.u8(..)).collect())
                .collect();
            let fields = values.iter().enumerate();
            let mut words: Vec<_> = fields.map(|(i, v)| format!("k{i}={}", encode(v))).collect();
            words.extend(["cmd=put", "stray", "", "eq=a=b"].map(String::from));
            rng.shuffle(&mut words);
            let message = Message::parse((words.join(" ") + "\n").as_bytes()).unwrap();
            assert_eq!(message.command(), "put");
            assert_eq!(message.get("eq"), Some("a=b"));
            assert_eq!(message.get("k"), None);
            for (i, value) in values.iter().enumerate() {
                assert_eq!(
                    decode(message.get(&format!("k{i}")).unwrap()).as_ref(),
                    Some(value)
                );
            }
        }
    }

    #[test]
    fn noise_is_refused_or_is_one_line_with_a_command() {
        let pieces: [&[u8]; 9] = [
            b"cmd",
            b"cmd=",
            b"=",
            b" ",
            b"\n",
            b"\0",
            b"\xff",
            b"x",
            "é".as_bytes(),
        ];
        let mut rng = fastrand::Rng::with_seed(2);
        let mut accepted = 0;
        for _ in 0..20_000 {
            let line: Vec<_> = (0..rng.usize(..8))
                .map(|_| pieces[rng.usize(..9)])
                .collect();
            let line = line.concat();
            assert!(
                excerpt(&line)
                    .bytes()
                    .all(|byte| matches!(byte, b' '..=b'~'))
            );
            if let Some(message) = Message::parse(&line) {
                accepted += 1;
                assert!(!message.command().is_empty() && !message.command().contains([' ', '\n']));
                assert_eq!(Message::parse(message.as_str().as_bytes()), Some(message));
            }
        }
        assert!(accepted > 100);
    }
}
