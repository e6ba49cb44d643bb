//! Reads a graph from an edge list or a Matrix Market file.
//!
//! An edge is a line that starts with two whole numbers; any further columns, such as a weight, are
//! ignored. Spaces, tabs, commas, semicolons or bars separate them, and they may be quoted. `#`, `%`
//! and `//` start comments. An edge list's numbers need not be consecutive. It may have a header,
//! in which case [`ends`] says which columns count.
//! Lines may end in LF, CRLF or CR, and UTF-16 is recognised by its byte order mark.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::ends::{self, Choice, Header};
use super::fields::{columns, starts_with_error, whole};
use super::totals::Totals;

/// No edge needs more, so a file without line ends is refused before it fills the memory.
const LONGEST_LINE: usize = 1 << 20;
/// The most lines of titles and column names.
const HEADER_LINES: usize = 5;

/// The file's numbers for vertices, and the consecutive ones that stand for them.
#[derive(Default)]
pub struct Names {
    /// Of an edge list.
    numbers: HashMap<u64, u32>,
    /// A matrix has the vertices from 1 to this, whether or not they have edges.
    order: Option<u64>,
    first: Option<u64>,
}

impl Names {
    pub fn count(&self) -> usize {
        self.order
            .map_or(self.numbers.len(), |order| order as usize)
    }

    /// The name and number of the vertex that was asked for, or else of the first.
    pub fn root(&self, asked: Option<u64>) -> Result<(u64, u32), String> {
        let name = asked.or(self.first).ok_or("there is no edge in it")?;
        let number = match self.order {
            Some(order) => (1..=order).contains(&name).then(|| name as u32 - 1),
            None => self.numbers.get(&name).copied(),
        };
        Ok((
            name,
            number.ok_or(format!("--root is {name}, but there is no such vertex"))?,
        ))
    }

    fn number(&mut self, name: u64) -> Result<u32, String> {
        self.first.get_or_insert(name);
        match self.order {
            Some(order) if (1..=order).contains(&name) => Ok(name as u32 - 1),
            Some(order) => Err(format!(
                "{name} is outside the matrix, whose indices are 1 to {order}"
            )),
            None => {
                let next = u32::try_from(self.numbers.len()).map_err(|_| "too many vertices")?;
                Ok(*self.numbers.entry(name).or_insert(next))
            }
        }
    }
}

enum Expecting {
    /// The first edge, after some lines of header, the last of which may name the columns.
    Start {
        lines: usize,
        header: Header,
    },
    /// An edge whose ends are in these columns.
    Edge([usize; 2], Totals),
    MatrixSize,
    Entry {
        seen: u64,
        declared: u64,
    },
}

/// Gives each edge to `edge`. An error names the file, and the line if one is at fault.
pub fn read(
    path: &Path,
    choice: Option<&Choice>,
    mut edge: impl FnMut([u32; 2]),
) -> Result<Names, String> {
    let in_file = |why: String| format!("{}: {why}", path.display());
    let mut file = open(path).map_err(|error| in_file(error.to_string()))?;
    let (mut names, mut expecting, mut line) = (
        Names::default(),
        Expecting::Start {
            lines: 0,
            header: Header::default(),
        },
        Vec::new(),
    );
    for number in 1.. {
        let in_line = |why: String| in_file(format!("line {number}: {why}"));
        if !next_line(&mut *file, &mut line).map_err(|error| in_line(error.to_string()))? {
            break;
        }
        let text = String::from_utf8_lossy(&line);
        let text = text.trim_start_matches('\u{feff}').trim_end();
        let found = parse(text, choice, &mut expecting, &mut names).map_err(|why| {
            let shown: String = text.chars().take(60).collect();
            in_line(format!("{why}: {shown:?}"))
        })?;
        found.into_iter().for_each(&mut edge);
    }
    match expecting {
        Expecting::MatrixSize => Err(in_file("it ends before the matrix's size".into())),
        Expecting::Entry { seen, declared } if seen < declared => Err(in_file(format!(
            "it ends after {seen} of the {declared} entries that it declares"
        ))),
        Expecting::Start { lines: 1.., .. } => {
            Err(in_file("no line starts with two vertex numbers".into()))
        }
        Expecting::Edge(..) if path.extension().is_some_and(|end| end == "mtx") => Err(in_file(
            "it lacks its %%MatrixMarket line; add that, or rename it if it is an edge list".into(),
        )),
        _ => Ok(names),
    }
}

/// The file as UTF-8, or in an encoding that agrees with it on digits and separators.
fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    // A pipe may give fewer bytes at a time than a mark has.
    file.by_ref().take(4).read_to_end(&mut start)?;
    let mut file = BufReader::new(io::Cursor::new(start.clone()).chain(file));
    let unit = match start[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        [0x1f, 0x8b, ..]
        | [b'P', b'K', 3, 4, ..]
        | [0xfd, b'7', b'z', ..]
        | [0x28, 0xb5, 0x2f, ..] => {
            return Err(io::Error::other(
                "it is compressed or a workbook; unpack it, or save it as CSV",
            ));
        }
        _ => return Ok(Box::new(file)),
    };
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let units: Vec<_> = bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect();
    Ok(Box::new(io::Cursor::new(String::from_utf16_lossy(&units))))
}

/// Reads a line without its end, and says whether there was one.
fn next_line(file: &mut dyn BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    while line.len() <= LONGEST_LINE {
        let bytes = file.fill_buf()?;
        let Some(len) = bytes.iter().position(|byte| b"\r\n".contains(byte)) else {
            let len = bytes.len();
            if len == 0 {
                return Ok(!line.is_empty());
            }
            line.extend(bytes);
            file.consume(len);
            continue;
        };
        line.extend(&bytes[..len]);
        let end = bytes[len];
        file.consume(len + 1);
        if end == b'\r' && file.fill_buf()?.starts_with(b"\n") {
            file.consume(1);
        }
        return Ok(true);
    }
    Err(io::Error::other(
        "it is longer than 1 MiB; is this a text file?",
    ))
}

fn parse(
    line: &str,
    choice: Option<&Choice>,
    expecting: &mut Expecting,
    names: &mut Names,
) -> Result<Option<[u32; 2]>, String> {
    if let Expecting::Start { .. } = expecting {
        let banner = line.to_lowercase();
        if banner.contains("%matrixmarket") || banner.contains("% matrixmarket") {
            if !banner.contains("coordinate") {
                return Err("only the coordinate form of Matrix Market holds a graph".into());
            }
            if choice.is_some() {
                return Err("--columns is for edge lists, and this is a matrix".into());
            }
            *expecting = Expecting::MatrixSize;
            return Ok(None);
        }
    }
    if starts_with_error(line) {
        return Err("expected a whole number, but found a spreadsheet's error".into());
    }
    let columns = columns(line);
    let Some(indent) = columns.iter().position(|column| !column.is_empty()) else {
        return Ok(None);
    };
    let mut ends = [indent, indent + 1];
    match expecting {
        Expecting::Start { lines, header }
            if *lines < HEADER_LINES
                && ends::is_header(&columns, indent, choice)
                && !header.is_followed_by_data(&columns) =>
        {
            (*lines, *header) = (*lines + 1, Header::new(&columns));
            return Ok(None);
        }
        Expecting::Start { header, .. } => {
            ends = header.ends(&columns, indent, choice)?;
            *expecting = Expecting::Edge(ends, Totals::new(ends));
        }
        Expecting::Edge(known, _) => ends = *known,
        Expecting::MatrixSize => {
            let [rows, width, entries] = columns[indent..] else {
                return Err("expected the numbers of rows, columns and entries".into());
            };
            let (rows, width, declared) = (whole(rows)?, whole(width)?, whole(entries)?);
            if rows != width || rows > u32::MAX.into() {
                return Err("a graph's matrix must be square, with fewer than 2^32 rows".into());
            }
            (names.order, *expecting) = (Some(rows), Expecting::Entry { seen: 0, declared });
            return Ok(None);
        }
        Expecting::Entry { seen, declared } if seen == declared => {
            return Err(format!(
                "there are more entries than the {declared} declared"
            ));
        }
        Expecting::Entry { seen, .. } => *seen += 1,
    }
    let [Some(from), Some(to)] = ends.map(|end| columns.get(end)) else {
        return Err("expected two vertex numbers, but a column is missing".into());
    };
    let [from, to] = [whole(from)?, whole(to)?];
    if let Expecting::Edge(_, totals) = expecting {
        totals.check(&columns, [from, to])?;
    }
    Ok(Some([names.number(from)?, names.number(to)?]))
}
