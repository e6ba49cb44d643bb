//! Arrays of 1 to 6 dimensions that are cut into one block for each member of a team. It needs the
//! feature `ndarray`.
//!
//! ```
//! use symheap::array::Grid;
//! use symheap::ndarray::s;
//! # let world = symheap::init()?;
//! let grid = Grid::new([100]).ghosts(1).periodic([true]);
//! let mut u = world.alloc_array::<f64, 1>(&grid)?;
//! u.view_mut().fill(1.0);
//!
//! let padded = u.with_ghosts();
//! let sums = &padded.slice(s![..-2]) + &padded.slice(s![2..]);
//! assert!(sums.iter().all(|&sum| sum == 2.0));
//! # Ok::<(), symheap::Error>(())
//! ```
//!
//! A member's block is its own, as a plain view with no synchronisation, except inside a
//! [global phase](SymArray::global_phase). Ghost cells are visible only through the call that
//! [refreshes](SymArray::with_ghosts) them. So neither a race on a cell nor a stale ghost compiles.

mod checkpoint;
mod edge;
mod ghost_plan;
mod ghosts;
mod global;
mod grid;
mod handle;
mod layout;
mod npy;
mod patch;
mod redistribute;
mod strided;

pub use edge::{Constant, Edge};
pub use ghosts::{Arrays, with_ghosts, with_ghosts_while};
pub use global::GlobalView;
pub use grid::Grid;
pub use handle::SymArray;
pub use npy::NpyElement;
