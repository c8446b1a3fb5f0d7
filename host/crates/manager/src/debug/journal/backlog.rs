//! The recent lines. The controller that holds the most gives way, so a noisy one pushes out no other's.

use std::collections::{HashMap, VecDeque};

use smol_str::SmolStr;

use super::filter::Line;

#[derive(Default)]
pub(super) struct Backlog {
    by_controller: HashMap<SmolStr, Share>,
    bytes: usize,
}

#[derive(Default)]
struct Share {
    lines: VecDeque<Line>,
    bytes: usize,
}

impl Backlog {
    pub fn push(&mut self, line: Line, max_bytes: usize) {
        let share = self.by_controller.entry(line.subject.controller.clone()).or_default();
        share.bytes += line.bytes();
        self.bytes += line.bytes();
        share.lines.push_back(line);
        while self.bytes > max_bytes {
            self.evict();
        }
    }

    fn evict(&mut self) {
        let largest = self.by_controller.values_mut().max_by_key(|share| share.bytes).expect("there are lines");
        let line = largest.lines.pop_front().expect("no share is empty");
        largest.bytes -= line.bytes();
        self.bytes -= line.bytes();
        if largest.lines.is_empty() {
            self.by_controller.remove(&line.subject.controller);
        } else if largest.lines.len() < largest.lines.capacity() / 4 {
            largest.lines.shrink_to_fit();
        }
    }

    /// The oldest first.
    pub fn lines_of(&self, controller: &str) -> impl DoubleEndedIterator<Item = &Line> {
        self.by_controller.get(controller).into_iter().flat_map(|share| &share.lines)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::LineFields, *};

    #[test]
    fn a_noisy_controller_loses_its_own_oldest_lines() {
        let line = |controller, cursor| Line::new(LineFields::sample(controller), cursor, "{}");
        let (mut backlog, room) = (Backlog::default(), 3 * line("", 0).bytes());
        backlog.push(line("quiet", 0), room);
        (1..=9).for_each(|cursor| backlog.push(line("noisy", cursor), room));
        let kept = |controller| Vec::from_iter(backlog.lines_of(controller).map(|line| line.cursor));
        assert_eq!((kept("quiet"), kept("noisy")), (vec![0], vec![8, 9]));
    }
}
