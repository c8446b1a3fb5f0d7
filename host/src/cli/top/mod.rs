//! `pintle top`: a live view of every controller.
//!
//! ```text
//! poll -> model <- keys
//!           |
//!          view
//! ```

mod history;
mod model;
mod poll;
mod view;

use std::{
    io::{self, IsTerminal},
    thread,
    time::{Duration, Instant},
};

use anyhow::Context;
use pintle_core::units::parse_duration;
use ratatui::crossterm::event::{self, Event};
use tokio::sync::{mpsc, watch};

use self::model::{Model, Update};
use super::{figures, monitor::Monitor, remote::AdminArgs, signals::StopSignals, stdout::print};

#[derive(clap::Args)]
#[command(
    after_help = "Enter opens a controller's failing keys, and then one key's explanation. Esc goes back, and q quits.

Examples:
  pintle top
  pintle top --interval 10s > usage.txt    with no terminal: one table, of the next ten seconds"
)]
pub struct Args {
    /// The time between two samples
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = parse_interval)]
    interval: Duration,

    #[command(flatten)]
    admin: AdminArgs,
}

pub async fn run(Args { interval, admin }: Args) -> anyhow::Result<()> {
    let mut monitor = Monitor::connect(admin).await?;
    let mut model = Model::default();
    model.apply(Update::Status(monitor.status().await?.0, Instant::now()));
    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        return interact(monitor, model, interval).await;
    }
    tokio::time::sleep(interval).await;
    model.apply(Update::Status(monitor.status().await?.0, Instant::now()));
    print(&figures::table(view::HEADER, model.status.controllers.iter().map(|it| view::cells(&model, it))))
}

async fn interact(monitor: Monitor, mut model: Model, interval: Duration) -> anyhow::Result<()> {
    let mut signals = StopSignals::listen()?;
    let (page, (sender, mut updates)) = (watch::Sender::new(model.page.clone()), mpsc::unbounded_channel());
    let mut polling = std::pin::pin!(poll::run(monitor, interval, page.subscribe(), sender));
    let mut terminal = ratatui::try_init().context("could not set the terminal up")?;
    let _restore = scopeguard::guard((), |()| drop(ratatui::try_restore()));
    let mut input = read_input();
    while !model.is_done {
        terminal.draw(|frame| view::draw(frame, &mut model)).context("could not draw")?;
        tokio::select! {
            never = &mut polling => match never {},
            Some(update) = updates.recv() => model.apply(update),
            event = input.recv() => match event {
                Some(event) => event.as_key_press_event().into_iter().for_each(|key| model.press(key)),
                None => break,
            },
            _ = signals.next() => break,
        }
        page.send_if_modified(|page| std::mem::replace(page, model.page.clone()) != *page);
    }
    Ok(())
}

/// Keys and changes of size, until the terminal goes.
fn read_input() -> mpsc::UnboundedReceiver<Event> {
    let (sender, events) = mpsc::unbounded_channel();
    thread::spawn(move || while event::read().is_ok_and(|event| sender.send(event).is_ok()) {});
    events
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|it| *it >= Duration::from_millis(100)).ok_or("it must be at least 100ms".into())
}
