//! The collectives, one algorithm a file. Each starts with a [round](super::round).

mod barrier;
mod broadcast;
mod reduce;
