//! Decides which two columns of an edge list hold an edge's ends.
//!
//! They are those of `--columns`; or else those that the header calls `source` and `target` (or `from`
//! and `to`); or else the first two. Where the header leaves room for doubt, the file is refused.

use std::cmp::Ordering;
use std::str::FromStr;

use super::fields::whole;

const SOURCE: [&str; 3] = ["source", "src", "from"];
const TARGET: [&str; 4] = ["target", "dst", "destination", "to"];

/// The value of `--columns`.
pub enum Choice {
    /// Counted from 0.
    Positions([usize; 2]),
    /// In lower case.
    Names([String; 2]),
}

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HOW: &str = "give two different columns by number from 1, as 2,3, or by name, as a,b";
        let parts: Vec<_> = text
            .split(',')
            .map(|part| part.trim().to_lowercase())
            .collect();
        let [from, to] = <[String; 2]>::try_from(parts).map_err(|_| HOW)?;
        match [from.parse::<usize>(), to.parse()] {
            [Ok(from @ 1..), Ok(to @ 1..)] if from != to => Ok(Self::Positions([from - 1, to - 1])),
            [Err(_), Err(_)] if from != to => Ok(Self::Names([from, to])),
            _ => Err(HOW),
        }
    }
}

/// A line with digits where the ends should be is an edge, and a bad one must be reported.
pub fn is_header(line: &[&str], indent: usize, choice: Option<&Choice>) -> bool {
    let is_numeric = |column: &&str| {
        column
            .trim_start_matches(['+', '-'])
            .starts_with(char::is_numeric)
    };
    let ends = match choice {
        Some(Choice::Names(_)) => return !line.iter().any(|column| whole(column).is_ok()),
        Some(Choice::Positions(ends)) => *ends,
        None => [indent, indent + 1],
    };
    !ends.iter().filter_map(|&end| line.get(end)).any(is_numeric)
}

/// The columns' names in lower case, or none if the file has no header.
#[derive(Default)]
pub struct Header(Vec<String>);

impl Header {
    pub fn new(line: &[&str]) -> Self {
        Self(line.iter().map(|name| name.to_lowercase()).collect())
    }

    /// A line that fits these names and has a number is an edge, however bad, and no further header.
    pub fn is_followed_by_data(&self, line: &[&str]) -> bool {
        let is_whole = |column: &&str| whole(column).is_ok();
        match line.len().cmp(&self.0.len()) {
            Ordering::Less => line.first().is_some_and(is_whole),
            Ordering::Equal => line.iter().any(is_whole),
            Ordering::Greater => false,
        }
    }

    fn find(&self, names: &[&str]) -> Option<usize> {
        self.0.iter().position(|name| names.contains(&&**name))
    }

    /// The columns of the ends, given the first edge, whose first `indent` columns are empty.
    pub fn ends(
        &self,
        edge: &[&str],
        indent: usize,
        choice: Option<&Choice>,
    ) -> Result<[usize; 2], String> {
        let named = match choice {
            Some(Choice::Positions(ends)) => return Ok(*ends),
            Some(Choice::Names(names)) => {
                let [from, to] = names.each_ref().map(|name| {
                    self.find(&[name]).ok_or_else(|| {
                        format!("--columns names {name:?}, but no header before this line does")
                    })
                });
                Some([from?, to?])
            }
            None if self.0.is_empty() => return Ok([indent, indent + 1]),
            None => self.find(&SOURCE).zip(self.find(&TARGET)).map(Into::into),
        };
        // Data frames put an unnamed row number first.
        let unnamed = self.0.iter().take_while(|name| name.is_empty()).count();
        let first = unnamed.max(indent);
        let ends = named.unwrap_or([first, first + 1]);
        let has_rival =
            (first..edge.len()).any(|at| !ends.contains(&at) && whole(edge[at]).is_ok());
        let doubt = match named {
            None => "the header does not call two of them source and target".into(),
            Some(_) if self.0.len() == edge.len() => return Ok(ends),
            Some(_) => format!(
                "the header has {} columns and this line {}",
                self.0.len(),
                edge.len()
            ),
        };
        if has_rival {
            return Err(format!(
                "it is ambiguous which columns hold the vertices, since {doubt}; \
                 name them by number, as in --columns 1,2 or --columns 2,3"
            ));
        }
        Ok(ends)
    }
}
