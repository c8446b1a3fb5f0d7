//! An upgrade from the first release, whose components and stored data are in tests/fixtures/released.

mod plugins;
mod stored;
