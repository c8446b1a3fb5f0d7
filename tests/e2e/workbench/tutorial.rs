//! Follows docs/tutorial.md, block by block, as a new user would.
//!
//! | Block | Is |
//! |---|---|
//! | `console` | commands after `$ `, each with some of the lines that it prints. One that prints `Error` must fail |
//! | `text` | some of the lines that `pintle dev` shows next |
//! | `rust file=PATH` | a file's new content |
//! | `diff file=PATH` | an edit |
//!
//! `...` stands for any text.

use std::{fs, os::unix::fs::symlink};

use super::{desk::*, terminal::Terminal};
use crate::rig::*;

#[test]
fn the_tutorial_leads_to_a_predicate_on_a_stock_reconciler_and_then_a_whole_operator() {
    let desk = Desk::new();
    fs::create_dir_all(desk.path("pintle/bin")).unwrap();
    symlink(binary(), desk.path("pintle/bin/pintle")).unwrap();
    symlink(plugin_dir(""), desk.path("pintle/plugins")).unwrap();
    symlink(plugin_dir("webapp").parent().unwrap(), desk.path("pintle/examples")).unwrap();

    let mut reader = Reader { terminal: Terminal::open(&desk), dev: None, desk: &desk };
    let page = fs::read_to_string(checkout().join("docs/tutorial.md")).unwrap();
    for block in page.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        reader.follow(info, body);
    }

    let (mut dev, project) = (reader.dev.expect("the tutorial runs `pintle dev`"), reader.terminal.dir());
    let output = dev.output();
    assert_contains(output.as_str(), &["Starting a local cluster...\n", "[namespace] swapped"]);
    assert!(!output.contains(['\r', '\x1b']), "only a terminal gets control codes");
    assert!(dev.stop(Signal::INT).success());
    assert!(!project.join(".pintle").exists());
    assert_eq!(fs::read_dir(desk.tmp()).unwrap().count(), 0, "the cluster's files are left");
}

struct Reader<'a> {
    desk: &'a Desk,
    terminal: Terminal<'a>,
    dev: Option<Running>,
}

impl Reader<'_> {
    fn follow(&mut self, info: &str, body: &str) {
        match info.split_once(" file=").unwrap_or((info, "")) {
            ("console", "") => {
                for step in format!("\n{body}").split("\n$ ").skip(1) {
                    let mut lines = step.lines();
                    self.enter(lines.next().unwrap(), &lines.collect::<Vec<_>>());
                }
            }
            ("text", "") => {
                self.dev.as_mut().unwrap().shows(&Vec::from_iter(body.lines().map(without_time)));
                self.wait_until_idle();
            }
            ("rust", file) => replace_file(&self.terminal.dir().join(file), body),
            ("diff", file) => {
                let side = |without| -> String {
                    body.split_inclusive('\n')
                        .filter(|line| !line.starts_with(without))
                        .map(|line| &line[1..])
                        .collect()
                };
                edit_file(&self.terminal.dir().join(file), &side('+'), &side('-'));
            }
            _ => panic!("the test cannot follow a block of {info:?}"),
        }
    }

    fn enter(&mut self, command: &str, expected: &[&str]) {
        if command == "pintle dev" {
            let mut dev = Running::start(self.terminal.command("exec pintle dev"));
            dev.shows(&Vec::from_iter(expected.iter().copied().map(without_time)));
            (self.dev, self.terminal) = (Some(dev), Terminal::open(self.desk));
            return;
        }
        let is_refused = expected.iter().any(|line| line.starts_with("Error"));
        let check = || {
            let must_fail = format!("if {command} 2>&1; then exit 1; fi");
            let output = self.terminal.run(if is_refused { &must_fail } else { command });
            for pattern in expected {
                assert!(
                    output.lines().any(|line| resembles(line, pattern)),
                    "`{command}` lacks {pattern:?}:\n{output}"
                );
            }
        };
        // A person is slower than a controller, and would look again.
        if command.starts_with("kubectl get") || command.contains("--dry-run") { eventually(check) } else { check() }
    }

    /// So that what a later command does not find, no reconcile is still about to do.
    fn wait_until_idle(&self) {
        eventually(|| {
            let status: Value = serde_json::from_str(&self.terminal.run("pintle status -o json")).unwrap();
            for controller in status["controllers"].as_array().unwrap() {
                assert!(["mailbox", "queued", "active"].iter().all(|work| controller[work] == 0), "{controller:#}");
            }
        });
    }
}

/// Most lines of `pintle dev` start with the seconds since it began.
fn without_time(line: &str) -> &str {
    line.split_once("s  ").filter(|(time, _)| time.trim().parse::<f32>().is_ok()).map_or(line, |(_, rest)| rest)
}
