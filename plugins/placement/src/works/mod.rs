//! Works: what those on the hub say, and how they are rewritten.

mod current;
mod edits;
mod packing;
mod plan;

pub use current::{Removal, Works, placement_of, selector, to_placement};
pub use plan::{Goal, Plan};
