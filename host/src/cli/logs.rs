//! The host's log: one line an event on standard error, with its spans' fields beside its own.

use std::fmt;

use clap::ValueEnum;
use indexmap::IndexMap;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
    span,
};
use tracing_subscriber::{
    Layer,
    filter::filter_fn,
    layer::{Context, SubscriberExt},
    registry::LookupSpan,
    util::SubscriberInitExt,
};

use super::{log_sink, printable};

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct LogArgs {
    /// The least severe level to log: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,

    /// How lines are written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogArgs {
    pub fn install(&self) {
        let Self { log_level, log_format } = *self;
        let format = move |fields: Fields, source: &Metadata<'_>| {
            let (time, level) = (format!("{:.3}", Timestamp::now()), *source.level());
            Some(match log_format {
                Format::Text => fields.into_text(&time, level),
                Format::Json => fields.into_json(&time, level),
            })
        };
        install(move |source| *source.level() <= log_level, format);
    }
}

/// `is_wanted` is asked once for each place that logs, and `format` for each of its events.
pub(super) fn install(
    is_wanted: impl Fn(&Metadata<'_>) -> bool + Send + Sync + 'static,
    format: impl Fn(Fields, &Metadata<'_>) -> Option<String> + Send + Sync + 'static,
) {
    // Spans pass at any level, or an error would lose the name of its controller.
    let filter = filter_fn(move |source| is_ours(source) && (source.is_span() || is_wanted(source)));
    tracing_subscriber::registry().with(Lines(format)).with(filter).init();
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(backtrace = %std::backtrace::Backtrace::capture(), "the host {panic}");
    }));
}

/// Libraries stay out of the log. The host reports their failures itself, once and with the cause,
/// and their debug lines may quote a Secret.
fn is_ours(source: &Metadata<'_>) -> bool {
    source.module_path().is_some_and(|path| path.split([':', '_']).next() == Some("pintle"))
}

struct Lines<F>(F);

impl<S, F> Layer<S> for Lines<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    F: Fn(Fields, &Metadata<'_>) -> Option<String> + 'static,
{
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = Fields::default();
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            if let Some(Fields(outer)) = span.extensions().get() {
                fields.0.extend(outer.clone());
            }
        }
        event.record(&mut fields);
        let Some(line) = self.0(fields, event.metadata()) else { return };
        log_sink::write(&(line + "\n"));
    }
}

#[derive(Default)]
pub(super) struct Fields(IndexMap<&'static str, Value>);

impl Fields {
    /// Null if there is no such field.
    pub fn take(&mut self, name: &str) -> Value {
        self.0.shift_remove(name).unwrap_or_default()
    }

    fn into_text(mut self, time: &str, level: Level) -> String {
        let message = self.take("message");
        printable::line(&format!("{time} {level:5} {}{}", message.as_str().unwrap_or_default(), self.to_pairs()))
    }

    /// Each field as ` NAME=VALUE`.
    pub fn to_pairs(&self) -> String {
        let mut line = String::new();
        let is_word = |text: &str| text.chars().all(|c| c.is_ascii_graphic() && !"\"=".contains(c));
        for (name, value) in &self.0 {
            match value.as_str() {
                Some("") => {}
                Some(word) if is_word(word) => line += &format!(" {name}={word}"),
                _ => line += &format!(" {name}={value}"),
            }
        }
        line
    }

    fn into_json(mut self, time: &str, level: Level) -> String {
        let level = level.as_str().to_ascii_lowercase();
        let mut line = format!(r#"{{"ts":"{time}","level":"{level}","message":{}"#, self.take("message"));
        for (name, value) in &self.0 {
            line += &format!(r#","{name}":{value}"#);
        }
        printable::json(&line) + "}"
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0.insert(field.name(), format!("{value:?}").into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), value.into());
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0.insert(field.name(), value.into());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.insert(field.name(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name(), value.into());
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0.insert(field.name(), value.into());
    }
}
