//! The host's log: one line an event, with its spans' fields beside its own. Lines go to standard error, and
//! those of a controller also to the journal that `pintle logs` reads.

use std::{borrow::Cow, fmt};

use clap::ValueEnum;
use indexmap::IndexMap;
use k8s_openapi::jiff::Timestamp;
use pintle_manager::debug::journal::{JOURNAL, LineFields};
use serde_json::Value;
use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
    span,
    subscriber::Interest,
};
use tracing_subscriber::{
    Layer,
    layer::{Context, SubscriberExt},
    registry::LookupSpan,
    util::SubscriberInitExt,
};

use super::log_sink;
use crate::printable;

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
        let format = move |fields: LogFields, source: &Metadata<'_>| {
            Some(match log_format {
                Format::Text => fields.into_text(&now(), source.level().as_str()),
                Format::Json => fields.to_json(&now(), source.level().as_str()),
            })
        };
        install(move |source| *source.level() <= log_level, format);
    }
}

/// `is_wanted` picks the places whose events go to standard error, and `format` makes a line of each.
pub(super) fn install(
    is_wanted: impl Fn(&Metadata<'_>) -> bool + Send + Sync + 'static,
    format: impl Fn(LogFields, &Metadata<'_>) -> Option<String> + Send + Sync + 'static,
) {
    tracing_subscriber::registry().with(Lines { is_wanted, format }).init();
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(backtrace = %std::backtrace::Backtrace::capture(), "the host {panic}");
    }));
}

/// Libraries stay out of the log. The host reports their failures itself, once and with the cause,
/// and their debug lines may quote a Secret.
fn is_ours(source: &Metadata<'_>) -> bool {
    source.module_path().is_some_and(|path| path.split([':', '_']).next() == Some("pintle"))
}

fn now() -> String {
    format!("{:.3}", Timestamp::now())
}

struct Lines<W, F> {
    is_wanted: W,
    format: F,
}

impl<S, W, F> Layer<S> for Lines<W, F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    W: Fn(&Metadata<'_>) -> bool + 'static,
    F: Fn(LogFields, &Metadata<'_>) -> Option<String> + 'static,
{
    /// Asked once for each place that logs, and again when `pintle logs` starts or ends.
    fn register_callsite(&self, source: &'static Metadata<'static>) -> Interest {
        match is_ours(source) {
            // Spans pass at any level, or an error would lose the name of its controller.
            true if source.is_span() || (self.is_wanted)(source) => Interest::always(),
            true if JOURNAL.is_followed(None, *source.level()) => Interest::sometimes(),
            _ => Interest::never(),
        }
    }

    fn enabled(&self, source: &Metadata<'_>, context: Context<'_, S>) -> bool {
        let is_followed = || {
            context.lookup_current().into_iter().flat_map(|span| span.scope()).any(|span| {
                let extensions = span.extensions();
                let controller = extensions.get::<LogFields>().map(|fields| fields.text("controller"));
                JOURNAL.is_followed(Some(controller.unwrap_or_default()), *source.level())
            })
        };
        is_ours(source) && (source.is_span() || (self.is_wanted)(source) || is_followed())
    }

    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        let mut fields = LogFields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<LogFields>()
        {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = LogFields::default();
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            if let Some(LogFields(outer)) = span.extensions().get() {
                fields.0.extend(outer.clone());
            }
        }
        event.record(&mut fields);
        let (source, is_logged) = (event.metadata(), (self.is_wanted)(event.metadata()));
        if !fields.text("controller").is_empty() {
            JOURNAL.write(fields.subject(*source.level()), &fields.to_json(&now(), source.level().as_str()), is_logged);
        }
        if is_logged && let Some(line) = (self.format)(fields, source) {
            log_sink::write(&(line + "\n"));
        }
    }
}

#[derive(Default)]
pub(super) struct LogFields(IndexMap<Cow<'static, str>, Value>);

impl LogFields {
    pub fn from_json(line: &str) -> serde_json::Result<Self> {
        serde_json::from_str(line).map(Self)
    }

    /// Empty if there is no such field.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    /// Takes a field out. Empty if there is none.
    pub fn take(&mut self, name: &str) -> String {
        match self.0.shift_remove(name) {
            Some(Value::String(text)) => text,
            _ => String::new(),
        }
    }

    pub fn insert(&mut self, name: &'static str, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn into_text(mut self, time: &str, level: &str) -> String {
        let (level, message) = (level.to_ascii_uppercase(), self.take("message"));
        printable::line(&format!("{time} {level:5} {message}{}", self.to_pairs()))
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

    pub fn to_json(&self, time: &str, level: &str) -> String {
        let [time, level, message] = [time, &level.to_ascii_lowercase(), self.text("message")].map(Value::from);
        let mut line = format!(r#"{{"ts":{time},"level":{level},"message":{message}"#);
        for (name, value) in self.0.iter().filter(|(name, _)| *name != "message") {
            line += &format!(",{}:{value}", Value::from(&**name));
        }
        printable::json(&line) + "}"
    }

    fn subject(&self, level: Level) -> LineFields {
        let [controller, kind, namespace, name] =
            ["controller", "kind", "namespace", "name"].map(|it| self.text(it).into());
        LineFields { level, controller, kind, namespace, name }
    }
}

impl Visit for LogFields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.insert(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.insert(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.insert(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.insert(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.insert(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.insert(field.name(), value);
    }
}
