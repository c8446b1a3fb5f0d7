//! What the screen shows, and how keys and answers change that. It does no I/O.

use std::{collections::HashMap, time::Instant};

use pintle_core::{
    Key,
    status::{ControllerStatus, Failures, HostStatus},
};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::history::RateHistory;

const PAGE_ROWS: isize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Page {
    #[default]
    Controllers,
    Failures(String),
    Explanation(String, Key),
}

pub(super) enum Update {
    Status(HostStatus, Instant),
    /// Another replica answers from now on, and has totals of its own.
    OtherHost,
    /// Each of the next two has the page that asked, which may have been left since.
    Failures(Page, Failures),
    Explanation(Page, String),
    Trouble(String),
}

#[derive(Default)]
pub(super) struct Model {
    pub status: HostStatus,
    pub histories: HashMap<String, RateHistory>,
    pub page: Page,
    /// None until the host has answered.
    pub failures: Option<Failures>,
    pub explanation: Option<String>,
    /// Why what is shown may be old.
    pub trouble: Option<String>,
    /// The cursor of each page.
    pub controller: usize,
    pub failure: usize,
    pub line: usize,
    pub is_done: bool,
}

impl Model {
    pub fn selected(&self) -> Option<&ControllerStatus> {
        self.status.controllers.get(self.controller)
    }

    /// A cursor stays on its row when rows come and go.
    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Status(status, at) => {
                let mut histories = std::mem::take(&mut self.histories);
                for ControllerStatus { name, usage, .. } in &status.controllers {
                    let mut history = histories.remove(name).unwrap_or_default();
                    history.add(*usage, at);
                    self.histories.insert(name.clone(), history);
                }
                self.controller = follow(self.controller, &self.status.controllers, &status.controllers, |it| &it.name);
                (self.status, self.trouble) = (status, None);
            }
            Update::OtherHost => self.histories.values_mut().for_each(|history| *history = RateHistory::default()),
            Update::Failures(page, failures) if page == self.page => {
                let old = self.failures.take().unwrap_or_default();
                self.failure = follow(self.failure, &old.first, &failures.first, |it| &it.key);
                self.failures = Some(failures);
            }
            Update::Explanation(page, text) if page == self.page => self.explanation = Some(text),
            Update::Failures(..) | Update::Explanation(..) => {}
            Update::Trouble(trouble) => self.trouble = Some(trouble),
        }
    }

    pub fn press(&mut self, key: KeyEvent) {
        match key.code {
            KeyCode::Char('q') => self.is_done = true,
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => self.is_done = true,
            KeyCode::Up | KeyCode::Char('k') => self.move_by(-1),
            KeyCode::Down | KeyCode::Char('j') => self.move_by(1),
            KeyCode::PageUp => self.move_by(-PAGE_ROWS),
            KeyCode::PageDown => self.move_by(PAGE_ROWS),
            KeyCode::Home => self.move_by(isize::MIN),
            KeyCode::End => self.move_by(isize::MAX),
            KeyCode::Enter | KeyCode::Right => self.open(),
            KeyCode::Esc | KeyCode::Left | KeyCode::Backspace => self.go_back(),
            _ => {}
        }
    }

    fn move_by(&mut self, rows: isize) {
        let (cursor, count) = match self.page {
            Page::Controllers => (&mut self.controller, self.status.controllers.len()),
            Page::Failures(_) => (&mut self.failure, self.failures.as_ref().map_or(0, |it| it.first.len())),
            // Only the view knows how the text wraps.
            Page::Explanation(..) => (&mut self.line, usize::MAX),
        };
        *cursor = cursor.saturating_add_signed(rows).min(count.saturating_sub(1));
    }

    fn open(&mut self) {
        let failing = self.failures.as_ref().and_then(|failures| failures.first.get(self.failure));
        match (&self.page, self.selected(), failing) {
            (Page::Controllers, Some(controller), _) => {
                (self.page, self.failures, self.failure) = (Page::Failures(controller.name.clone()), None, 0);
            }
            (Page::Failures(controller), _, Some(failing)) => {
                (self.page, self.explanation, self.line) =
                    (Page::Explanation(controller.clone(), failing.key.clone()), None, 0);
            }
            _ => {}
        }
    }

    fn go_back(&mut self) {
        self.page = match &self.page {
            Page::Explanation(controller, _) => Page::Failures(controller.clone()),
            _ => Page::Controllers,
        };
    }
}

/// Where the row at `cursor` in `old` is in `new`, or else the nearest place.
fn follow<T, K: PartialEq>(cursor: usize, old: &[T], new: &[T], identity: impl Fn(&T) -> &K) -> usize {
    let moved = old.get(cursor).and_then(|row| new.iter().position(|it| identity(it) == identity(row)));
    moved.unwrap_or(cursor.min(new.len().saturating_sub(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(names: &[&str]) -> Update {
        let controllers = names.iter().map(|name| ControllerStatus { name: name.to_string(), ..Default::default() });
        Update::Status(HostStatus { controllers: controllers.collect(), ..HostStatus::default() }, Instant::now())
    }

    #[test]
    fn the_cursor_stays_on_its_controller_and_an_answer_for_another_is_ignored() {
        let mut model = Model::default();
        model.apply(status(&["b", "c"]));
        model.press(KeyCode::End.into());
        model.apply(status(&["a", "b", "c"]));
        model.press(KeyCode::Enter.into());
        assert_eq!(model.page, Page::Failures("c".into()));

        model.apply(Update::Failures(Page::Failures("b".into()), Failures::default()));
        assert_eq!(model.failures, None);
        model.apply(status(&["a"]));
        assert_eq!((model.controller, model.histories.len()), (0, 1));
    }
}
