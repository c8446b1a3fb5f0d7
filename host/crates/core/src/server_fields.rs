//! The API server's field selectors that mean something else than their path in an object's JSON.

use crate::Resource;

pub struct ServerField {
    /// The first of these that has a value counts.
    pub(crate) paths: &'static [&'static str],
    /// The value if none has one. The server leaves `false` and `0` out of the JSON.
    pub(crate) absent: &'static str,
}

impl ServerField {
    /// None for a selector that is just a path.
    pub fn of(resource: &Resource, selector: &str) -> Option<Self> {
        let (paths, absent): (&[&str], _) = match (resource.group.as_str(), resource.kind.as_str(), selector) {
            ("", "Event", "source") => (&["source.component", "reportingComponent"], ""),
            ("", "Node", "spec.unschedulable") => (&["spec.unschedulable"], "false"),
            ("", "Pod", "spec.host") => (&["spec.nodeName"], ""),
            ("", "Pod", "spec.hostNetwork") => (&["spec.hostNetwork"], "false"),
            ("batch", "Job", "status.successful") => (&["status.succeeded"], "0"),
            _ => return None,
        };
        Some(Self { paths, absent })
    }
}
