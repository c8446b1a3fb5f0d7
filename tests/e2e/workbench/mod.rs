//! The plugin author's commands: `new`, `build`, `dev` and `inspect`, and the tutorial that uses them.

mod build;
mod completions;
pub mod desk;
mod dev;
mod inspect;
mod languages;
mod new;
pub mod terminal;
mod tutorial;
