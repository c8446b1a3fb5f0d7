//! The plugins `placement` and `member-agent`, on a hub and up to three members.

mod applying;
mod controllers;
mod faults;
mod membership;
mod orders;
mod quiet;
mod replays;
mod selection;
mod setup;
mod strategy;
mod upgrade;
mod upstream;
