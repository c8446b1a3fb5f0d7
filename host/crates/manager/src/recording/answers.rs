//! How a recording spells the host's answers, and how they are read back.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use pintle_core::{ApiError, Key, Object, Packer, Projection, Resource, ServedKind, pointer};
use pintle_runtime::api::{ChildEntry, Departure, Ensured, KindView, TaskResult, http::HttpResponse};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use smol_str::SmolStr;

/// Of all a recording's questions and answers together.
pub const MAX_BYTES: usize = 32 << 20;

pub fn raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("plain data is JSON")
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

pub trait Answer: Sized {
    fn store(&self) -> Box<RawValue>;

    /// None if the JSON is not such an answer.
    fn load(json: &str, question: &Value) -> Option<Self>;
}

/// Bytes, as `{"text": ...}` or `{"base64": ...}`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Blob {
    Text(String),
    Base64(String),
}

impl Blob {
    pub fn encoded(bytes: &[u8]) -> Self {
        Self::Base64(STANDARD.encode(bytes))
    }

    pub fn readable(bytes: &[u8]) -> Self {
        str::from_utf8(bytes).map_or_else(|_| Self::encoded(bytes), |text| Self::Text(text.into()))
    }

    pub fn bytes(&self) -> Option<Bytes> {
        match self {
            Self::Text(text) => Some(text.clone().into()),
            Self::Base64(text) => STANDARD.decode(text).ok().map(Into::into),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedError {
    code: u16,
    reason: SmolStr,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retry_after_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<str>>,
}

impl From<&ApiError> for RecordedError {
    fn from(error: &ApiError) -> Self {
        let ApiError { code, reason, message, retry_after, details } = error.clone();
        Self { code, reason, message, retry_after_ms: retry_after.map(millis), details }
    }
}

impl From<&RecordedError> for ApiError {
    fn from(RecordedError { code, reason, message, retry_after_ms, details }: &RecordedError) -> Self {
        let retry_after = retry_after_ms.map(Duration::from_millis);
        Self { code: *code, reason: reason.clone(), message: message.clone(), retry_after, details: details.clone() }
    }
}

impl Answer for () {
    fn store(&self) -> Box<RawValue> {
        raw(self)
    }

    fn load(_: &str, _: &Value) -> Option<Self> {
        Some(())
    }
}

/// Nanoseconds in a string, since many tools would round a number of that size.
impl Answer for Duration {
    fn store(&self) -> Box<RawValue> {
        raw(&self.as_nanos().to_string())
    }

    fn load(json: &str, _: &Value) -> Option<Self> {
        serde_json::from_str::<&str>(json).ok()?.parse().ok().map(Self::from_nanos)
    }
}

impl Answer for Bytes {
    fn store(&self) -> Box<RawValue> {
        raw(&Blob::encoded(self))
    }

    fn load(json: &str, _: &Value) -> Option<Self> {
        serde_json::from_str::<Blob>(json).ok()?.bytes()
    }
}

/// Answers that are their own JSON.
trait Plain: Serialize + DeserializeOwned {}

impl Plain for bool {}
impl Plain for Vec<String> {}
impl Plain for Departure {}

impl<T: Plain> Answer for T {
    fn store(&self) -> Box<RawValue> {
        raw(self)
    }

    fn load(json: &str, _: &Value) -> Option<Self> {
        serde_json::from_str(json).ok()
    }
}

/// The host works these out again in a replay, so only a unit test reads them back.
pub fn store_task(result: TaskResult<'_>) -> Box<RawValue> {
    #[derive(Serialize)]
    struct StoredEntry<'a> {
        key: &'a Key,
        state: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        object: Option<Box<RawValue>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<RecordedError>,
    }
    #[derive(Serialize)]
    struct StoredEnsured<'a> {
        object: Option<Box<RawValue>>,
        written: bool,
        differences: &'a [String],
    }

    match result {
        TaskResult::Synced(entries) => {
            let stored = entries.iter().map(|ChildEntry { key, state }| {
                let (state, object, error) = state.parts();
                StoredEntry {
                    key,
                    state,
                    object: object.map(|it| store_object(it)),
                    error: error.map(RecordedError::from),
                }
            });
            raw(&stored.collect::<Vec<_>>())
        }
        TaskResult::CleanedUp => raw(&()),
        TaskResult::Ensured(Ensured { object, written, differences }) => {
            raw(&StoredEnsured { object: object.as_deref().map(store_object), written: *written, differences })
        }
    }
}

impl Answer for Option<Arc<Object>> {
    fn store(&self) -> Box<RawValue> {
        raw(&self.as_deref().map(store_object))
    }

    fn load(json: &str, question: &Value) -> Option<Self> {
        if json == "null" { Some(None) } else { load_object(json, question).map(Some) }
    }
}

impl Answer for Vec<Arc<Object>> {
    /// Stops once it is too large for any recording, since it may be far larger.
    fn store(&self) -> Box<RawValue> {
        let stored = self.iter().scan(0, |size, object| {
            let json = (*size <= MAX_BYTES).then(|| store_object(object))?;
            *size += json.get().len();
            Some(json)
        });
        raw(&stored.collect::<Vec<_>>())
    }

    fn load(json: &str, question: &Value) -> Option<Self> {
        let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
        items.into_iter().map(|item| load_object(item.get(), question)).collect()
    }
}

fn store_object(object: &Object) -> Box<RawValue> {
    RawValue::from_string(object.json().into_owned()).expect("an object is JSON")
}

fn load_object(json: &str, question: &Value) -> Option<Arc<Object>> {
    let asked = |name: &str| question[name].as_str().map(SmolStr::new);
    let api_version: String = serde_json::from_str(pointer(json, "/apiVersion")?).ok()?;
    // A guest cannot ask an object for the last two.
    let resource = Resource {
        group: asked("group").unwrap_or_default(),
        version: asked("version").or_else(|| api_version.rsplit('/').next().map(SmolStr::new))?,
        kind: asked("kind")?,
        plural: SmolStr::default(),
        namespaced: true,
    };
    let whole = Projection { metadata_only: false, managed_fields: true };
    Object::parse(&Arc::new(resource), json, whole, &mut Packer::default()).ok().map(Arc::new)
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Kind {
    group: SmolStr,
    kind: SmolStr,
    plural: SmolStr,
    namespaced: bool,
    versions: Vec<SmolStr>,
    verbs: Vec<SmolStr>,
    crd_labels: Option<BTreeMap<String, String>>,
    stale: bool,
    granted: bool,
    forbidden: bool,
    synced: bool,
}

impl Answer for Vec<KindView> {
    fn store(&self) -> Box<RawValue> {
        let kinds = self.iter().map(|&KindView { ref served, granted, forbidden, synced }| {
            let Resource { group, kind, plural, namespaced, .. } = Resource::clone(served.preferred());
            let ServedKind { versions, verbs, stale, crd_labels } = ServedKind::clone(served);
            let versions = versions.iter().map(|resource| resource.version.clone()).collect();
            Kind { group, kind, plural, namespaced, versions, verbs, crd_labels, stale, granted, forbidden, synced }
        });
        raw(&kinds.collect::<Vec<_>>())
    }

    fn load(json: &str, _: &Value) -> Option<Self> {
        let view = |stored: Kind| {
            let Kind { group, kind, plural, namespaced, verbs, crd_labels, stale, granted, forbidden, synced, .. } =
                stored;
            let any = Resource { group, version: SmolStr::default(), kind, plural, namespaced };
            let versions: Vec<_> =
                stored.versions.into_iter().map(|version| Arc::new(Resource { version, ..any.clone() })).collect();
            let served = (!versions.is_empty()).then(|| Arc::new(ServedKind { versions, verbs, stale, crd_labels }))?;
            Some(KindView { served, granted, forbidden, synced })
        };
        serde_json::from_str::<Vec<Kind>>(json).ok()?.into_iter().map(view).collect()
    }
}

#[derive(Serialize, Deserialize)]
struct Response {
    status: u16,
    headers: Vec<(String, String)>,
    body: Blob,
}

impl Answer for HttpResponse {
    fn store(&self) -> Box<RawValue> {
        raw(&Response { status: self.status, headers: self.headers.clone(), body: Blob::readable(&self.body) })
    }

    fn load(json: &str, _: &Value) -> Option<Self> {
        let Response { status, headers, body } = serde_json::from_str(json).ok()?;
        Some(Self { status, headers, body: body.bytes()? })
    }
}
