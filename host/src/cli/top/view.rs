//! Draws the model. All text from the host goes through `printable`, since guests write some of it.

use pintle_core::status::{CanaryPhase, ControllerStatus, reason};
use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length, Min},
        Layout, Rect,
    },
    style::{Color, Style, Stylize},
    text::{Line, Text},
    widgets::{Block, Borders, Paragraph, RenderDirection, Row, Sparkline, Table, TableState, Wrap},
};

use super::{
    history::Rates,
    model::{Model, Page},
};
use crate::cli::{figures, status};
use crate::printable;

pub(super) const HEADER: [&str; 10] =
    ["CONTROLLER", "STATE", "RATE", "LATENCY", "FAILING", "QUEUED", "CPU", "MEMORY", "CACHE", "ROLLOUT"];
/// Of the columns from STATE to CACHE. With the name's 16 they fill 80 cells.
const WIDTHS: [u16; 8] = [14, 6, 7, 7, 6, 4, 6, 6];
const ROLLOUT_WIDTH: u16 = 28;
/// From this width on the table has room for ROLLOUT, which the details show anyway.
const WIDE: u16 = 112;
const DETAILS_HEIGHT: u16 = 10;

pub(super) fn draw(frame: &mut Frame, model: &mut Model) {
    let [top, body, bottom] = frame.area().layout(&Layout::vertical([Length(1), Fill(1), Length(1)]));
    let (title, keys) = match &model.page {
        Page::Controllers => (status::heading(&model.status).trim_end().into(), "enter failing keys"),
        Page::Failures(controller) => (failures_title(model, controller), "enter explain   esc back"),
        Page::Explanation(controller, key) => (format!("{controller}: {key}"), "esc back"),
    };
    frame.render_widget(printable::line(&title).bold(), top);
    let footer = match &model.trouble {
        Some(trouble) => printable::line(trouble).red(),
        None => format!("↑↓ move   {keys}   q quit").dim(),
    };
    frame.render_widget(footer, bottom);
    match model.page {
        Page::Controllers => controllers(frame, body, model),
        Page::Failures(_) => failures(frame, body, model),
        Page::Explanation(..) => explanation(frame, body, model),
    }
}

/// Under [`HEADER`].
pub(super) fn cells(model: &Model, controller: &ControllerStatus) -> [String; 10] {
    let rates = model.histories.get(&controller.name).and_then(|history| history.rates.front());
    let [rate, latency, _, cpu] = SERIES.map(|series| series.text(rates));
    [
        controller.name.clone(),
        controller.shown_reason().into(),
        rate,
        latency,
        controller.failing.to_string(),
        controller.queued.to_string(),
        cpu,
        figures::bytes(controller.usage.memory_bytes),
        figures::bytes(controller.usage.cache_bytes),
        rollout(controller),
    ]
}

fn colour(controller: &ControllerStatus) -> Color {
    match controller.shown_reason() {
        "Running" => Color::Reset,
        state if reason::is_progress(state) || state == "Suspended" => Color::Yellow,
        _ => Color::Red,
    }
}

fn rollout(controller: &ControllerStatus) -> String {
    let running = figures::digest(controller.digest);
    match controller.canary.as_ref().filter(|canary| canary.phase == CanaryPhase::Running) {
        Some(canary) => format!("{}% on canary {}", canary.percent, figures::digest(canary.digest)),
        None => format!("{running}, {} swap(s)", controller.swaps),
    }
}

fn controllers(frame: &mut Frame, area: Rect, model: &Model) {
    let Some(selected) = model.selected() else { return frame.render_widget("No controllers.", area) };
    let details_height = if area.height >= DETAILS_HEIGHT + 4 { DETAILS_HEIGHT } else { 0 };
    let [list, below] = area.layout(&Layout::vertical([Fill(1), Length(details_height)]));

    let rollout = (area.width >= WIDE).then_some(Length(ROLLOUT_WIDTH));
    let widths = Vec::from_iter([Min(16)].into_iter().chain(WIDTHS.map(Length)).chain(rollout));
    let row = |cells: [String; 10]| {
        let lines = cells.iter().map(|cell| Line::from(printable::line(cell))).enumerate().take(widths.len());
        Row::new(lines.map(|(column, line)| if (2..=8).contains(&column) { line.right_aligned() } else { line }))
    };
    let rows = Vec::from_iter(model.status.controllers.iter().map(|it| row(cells(model, it)).fg(colour(it))));
    let header = row(HEADER.map(String::from));
    draw_table(frame, list, Table::new(rows, widths).header(header.bold()), model.controller);
    details(frame, below, model, selected);
}

fn draw_table(frame: &mut Frame, area: Rect, table: Table<'_>, cursor: usize) {
    let table = table.row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(cursor));
}

/// One figure over time.
#[derive(Clone, Copy)]
struct Series {
    title: &'static str,
    colour: Color,
    value: fn(&Rates) -> Option<f64>,
    format: fn(f64) -> String,
}

const SERIES: [Series; 4] = [
    Series { title: "rate", colour: Color::Green, value: |it| Some(it.reconciles), format: per_second },
    Series { title: "latency", colour: Color::Cyan, value: |it| it.latency, format: figures::duration },
    Series { title: "errors", colour: Color::Red, value: |it| Some(it.errors), format: per_second },
    Series {
        title: "CPU",
        colour: Color::Yellow,
        value: |it| Some(it.cpu),
        format: |it| format!("{:.0}%", it * 100.0),
    },
];

impl Series {
    fn text(self, rates: Option<&Rates>) -> String {
        rates.and_then(self.value).map_or("-".into(), self.format)
    }
}

fn per_second(rate: f64) -> String {
    format!("{rate:.*}/s", usize::from(rate < 10.0))
}

fn details(frame: &mut Frame, area: Rect, model: &Model, controller: &ControllerStatus) {
    let title = printable::line(&format!("{}: {} ", controller.name, rollout(controller)));
    let block = Block::new().borders(Borders::TOP).title(title.bold());
    let [charts, notes] = block.inner(area).layout(&Layout::vertical([Length(4), Fill(1)]).spacing(1));
    frame.render_widget(block, area);

    let rates = &model.histories[&controller.name].rates;
    let places: [Rect; 4] = charts.layout(&Layout::horizontal([Fill(1); 4]).spacing(2));
    for (series, place) in SERIES.into_iter().zip(places) {
        // A sparkline takes whole numbers, and scales them to the largest.
        let bars = rates.iter().take(place.width.into()).map(|it| ((series.value)(it).unwrap_or(0.0) * 1e6) as u64);
        let block = Block::new().title(format!("{} {}", series.title, series.text(rates.front()))).fg(series.colour);
        frame
            .render_widget(Sparkline::default().data(bars).direction(RenderDirection::RightToLeft).block(block), place);
    }
    let lines = status::controller_notes(controller).map(|note| Line::from(printable::line(&figures::one_line(&note))));
    frame.render_widget(Paragraph::new(Text::from_iter(lines)).wrap(Wrap { trim: true }), notes);
}

fn failures_title(model: &Model, controller: &str) -> String {
    match model.failures.as_ref().map(|failures| (failures.count, failures.first.len())) {
        None => format!("{controller}: ..."),
        Some((0, _)) => format!("{controller}: no key is failing"),
        Some((count, listed)) if count > listed => format!("{controller}: the oldest {listed} of {count} failing keys"),
        Some((count, _)) => format!("{controller}: {count} failing key(s)"),
    }
}

fn failures(frame: &mut Frame, area: Rect, model: &Model) {
    let rows = model.failures.iter().flat_map(|failures| &failures.first).map(status::failure_row);
    let rows = Vec::from_iter(rows.map(|cells| cells.map(|cell| printable::line(&cell))));
    let fit = |column: usize, limit: u16| {
        let cells = rows.iter().map(|cells| cells[column].as_str()).chain([status::FAILURE_HEADER[column]]);
        Length(cells.map(|cell| Line::from(cell).width()).max().unwrap_or(0).min(limit.into()) as u16)
    };
    let widths = [fit(0, area.width / 2), fit(1, 6), fit(2, 20), Fill(1)];
    let table = Table::new(rows.into_iter().map(Row::new), widths).header(Row::new(status::FAILURE_HEADER).bold());
    let [list, below] = area.layout(&Layout::vertical([Fill(2), Fill(1)]));
    draw_table(frame, list, table.column_spacing(2), model.failure);
    // The table has room for only the start of an error.
    if let Some(selected) = model.failures.as_ref().and_then(|failures| failures.first.get(model.failure)) {
        let error = Paragraph::new(printable::indented(&selected.message, "")).wrap(Wrap { trim: false });
        frame.render_widget(error.block(Block::new().borders(Borders::TOP)), below);
    }
}

fn explanation(frame: &mut Frame, area: Rect, model: &mut Model) {
    let text = Text::raw(model.explanation.as_deref().unwrap_or("..."));
    // Wrapping at words may take a few lines more, so the last line can be scrolled to the top.
    let height: usize = text.iter().map(|line| line.width().div_ceil(area.width.max(1).into()).max(1)).sum();
    model.line = model.line.min(height.saturating_sub(1)).min(u16::MAX.into());
    frame.render_widget(Paragraph::new(text).wrap(Wrap { trim: false }).scroll((model.line as u16, 0)), area);
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use pintle_core::status::{FailingKey, Failures, HostStatus};
    use ratatui::{Terminal, backend::TestBackend, crossterm::event::KeyCode};

    use super::{super::model::Update, *};

    #[test]
    fn every_page_can_be_drawn_at_any_size() {
        let mut model = Model::default();
        let status = HostStatus { controllers: vec![ControllerStatus::default()], ..HostStatus::default() };
        model.apply(Update::Status(status, Instant::now()));
        for page in ["CONTROLLER", "FAILING KEY", "because"] {
            let mut screen = |width, height| {
                let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
                terminal.draw(|frame| draw(frame, &mut model)).unwrap();
                String::from_iter(terminal.backend().buffer().content.iter().map(|cell| cell.symbol()))
            };
            [(0, 0), (1, 1), (10, 3), (3, 40), (500, 200)].into_iter().for_each(|(w, h)| drop(screen(w, h)));
            assert!(screen(80, 24).contains(page), "{}", screen(80, 24));

            model.press(KeyCode::Enter.into());
            model
                .apply(Update::Failures(model.page.clone(), Failures { count: 1, first: vec![FailingKey::default()] }));
            model.apply(Update::Explanation(model.page.clone(), "because".into()));
            model.press(KeyCode::End.into());
        }
    }
}
