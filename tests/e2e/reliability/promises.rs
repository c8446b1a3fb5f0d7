//! docs/reliability.md cites only tests that exist.

use std::{fs, path::Path};

fn rust_sources(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| rust_sources(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|extension| extension == "rs") => fs::read_to_string(path).unwrap(),
        Err(_) => String::new(),
    }
}

#[test]
fn every_test_that_the_reliability_page_cites_exists() {
    let root = crate::rig::checkout();
    let sources =
        ["host/src", "host/crates", "tests", "sdk", "plugins"].map(|folder| rust_sources(&root.join(folder))).concat();
    let after_marks = sources.split("#[test]").chain(sources.split("#[tokio::test"));
    let tests: Vec<_> = after_marks.filter_map(|rest| Some(rest.split_once("fn ")?.1.split_once('(')?.0)).collect();

    // Each table's last column holds the tests.
    let page = fs::read_to_string(root.join("docs/reliability.md")).unwrap();
    let cells = page.lines().filter_map(|line| line.strip_suffix(" |")?.rsplit(" | ").next());
    let mut cited = 0;
    for cell in cells.filter(|cell| *cell != "Shown by") {
        let names: Vec<_> = cell.split('`').skip(1).step_by(2).collect();
        assert!(!names.is_empty(), "a row cites no test: {cell}");
        assert!(names.iter().all(|name| tests.contains(name)), "no such test: {cell}");
        cited += names.len();
    }
    assert!(cited > 0);
}
