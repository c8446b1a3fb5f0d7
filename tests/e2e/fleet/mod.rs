//! The plugins `placement` and `member-agent`, on a hub and two members.

mod applying;
mod faults;
mod membership;
mod quiet;
mod replays;
mod selection;
mod setup;
mod strict_crds;
