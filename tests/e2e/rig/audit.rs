//! What the API server saw, from its audit log.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufRead, BufReader},
    ops::Deref,
    path::Path,
};

use super::Value;

/// A request is logged before it is handled, so whatever has had an effect is here.
#[derive(Clone, Debug)]
pub struct Request {
    pub user: String,
    /// Whom the user impersonated. Empty if nobody, or until the server has begun to answer.
    pub acting_as: String,
    /// As in RBAC: `get`, `list`, `watch`, `create`, `patch` and so on.
    pub verb: String,
    /// As in RBAC: `widgets` or `widgets/status`. Empty for discovery.
    pub resource: String,
    pub group: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub user_agent: String,
    /// RFC 3339 with a fixed width, so the strings sort by time.
    pub received: String,
    /// `None` until the server has begun to answer.
    pub code: Option<u64>,
    /// False for a watch that is still open.
    pub finished: bool,
}

/// Requests in order of arrival, with filters that chain.
#[derive(Clone, Debug)]
pub struct Requests(Vec<Request>);

impl Requests {
    pub fn matching(mut self, keep: impl FnMut(&Request) -> bool) -> Self {
        self.0.retain(keep);
        self
    }

    pub fn verb(self, verb: &str) -> Self {
        self.matching(|request| request.verb == verb)
    }

    pub fn resource(self, resource: &str) -> Self {
        self.matching(|request| request.resource == resource)
    }

    pub fn named(self, name: &str) -> Self {
        self.matching(|request| request.name == name)
    }

    pub fn writes(self) -> Self {
        let writes = ["create", "update", "patch", "delete", "deletecollection"];
        self.matching(|request| writes.contains(&request.verb.as_str()))
    }

    pub fn open_watches(self) -> Self {
        self.verb("watch").matching(|request| !request.finished)
    }
}

impl Deref for Requests {
    type Target = [Request];

    fn deref(&self) -> &[Request] {
        &self.0
    }
}

/// Reads each line of the log once, however many tests ask.
pub(super) struct AuditLog {
    file: BufReader<File>,
    /// The start of a line that the server is still writing.
    line: Vec<u8>,
    requests: Vec<Request>,
    /// Where in `requests` each unfinished one is, by its audit ID.
    unfinished: HashMap<String, usize>,
}

impl AuditLog {
    pub fn open(path: &Path) -> Self {
        Self {
            file: BufReader::new(File::open(path).unwrap()),
            line: Vec::new(),
            requests: Vec::new(),
            unfinished: HashMap::new(),
        }
    }

    pub fn requests_by(&mut self, users: &[&str]) -> Requests {
        while self.file.read_until(b'\n', &mut self.line).unwrap() > 0 {
            if self.line.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                self.note(&serde_json::from_slice(&line).unwrap());
            }
        }
        let theirs = |request: &&Request| users.contains(&request.user.as_str());
        Requests(self.requests.iter().filter(theirs).cloned().collect())
    }

    /// The server logs a request at each of its stages, and each tells more than the last.
    fn note(&mut self, event: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let object = &event["objectRef"];
        let resource = [text(&object["resource"]), text(&object["subresource"])].join("/");
        let request = Request {
            user: text(&event["user"]["username"]),
            acting_as: text(&event["impersonatedUser"]["username"]),
            verb: text(&event["verb"]),
            resource: resource.trim_end_matches('/').into(),
            group: text(&object["apiGroup"]),
            namespace: text(&object["namespace"]),
            name: text(&object["name"]),
            uri: text(&event["requestURI"]),
            user_agent: text(&event["userAgent"]),
            received: text(&event["requestReceivedTimestamp"]),
            code: event["responseStatus"]["code"].as_u64(),
            finished: event["stage"] == "ResponseComplete" || event["stage"] == "Panic",
        };
        let id = text(&event["auditID"]);
        let index = self.unfinished.remove(&id).unwrap_or(self.requests.len());
        if !request.finished {
            self.unfinished.insert(id, index);
        }
        match self.requests.get_mut(index) {
            Some(earlier) => *earlier = request,
            None => self.requests.push(request),
        }
    }
}
