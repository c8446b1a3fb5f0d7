//! The commands of a page in docs/, to run as they are printed.

use std::fs;

use parking_lot::Mutex;

use super::checkout;

const UNTESTABLE: &str = "# needs a real node";

/// When it is dropped, each of its commands must have been taken.
pub struct Manual {
    /// Each with its heading.
    blocks: Mutex<Vec<(String, String)>>,
}

impl Manual {
    pub fn open(page: &str) -> Self {
        let (text, mut heading, mut blocks) =
            (fs::read_to_string(checkout().join("docs").join(page)).unwrap(), "", Vec::new());
        for (index, part) in text.split("```").enumerate() {
            if index % 2 == 0 {
                heading = part
                    .lines()
                    .rfind(|line| line.starts_with('#'))
                    .map_or(heading, |line| line.trim_start_matches(['#', ' ']));
            } else if let Some(block) = part.strip_prefix("sh\n") {
                blocks.push((heading.to_owned(), block.to_owned()));
            }
        }
        Self { blocks: Mutex::new(blocks) }
    }

    /// The commands of the next block under this heading.
    #[track_caller]
    pub fn take(&self, heading: &str) -> Vec<String> {
        let mut blocks = self.blocks.lock();
        let index = blocks.iter().position(|(of, _)| of == heading).expect("the page has no more blocks there");
        Self::commands_in(&blocks.remove(index).1)
    }

    pub fn commands_in(block: &str) -> Vec<String> {
        let lines = block.replace("\\\n", "");
        lines
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.ends_with(UNTESTABLE))
            .map(Into::into)
            .collect()
    }
}

impl Drop for Manual {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.blocks.lock().is_empty(), "no test runs {:#?}", self.blocks.lock());
    }
}
