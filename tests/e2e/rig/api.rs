//! A small kubectl: objects are JSON values, and kinds are strings.
//!
//! A kind is `ConfigMap`, or `Gadget.example.com` where two groups serve a `Gadget`.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use reqwest::Method;

use super::{Proxy, User, Value, eventually, json, objects::Objects, runtime, unique};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const CRD: &str = "CustomResourceDefinition";

/// One user's access to a cluster, with a namespace for the objects that name none.
#[derive(Clone)]
pub struct Api {
    client: reqwest::Client,
    url: String,
    token: String,
    /// Empty: all namespaces.
    pub namespace: String,
    served: Arc<Mutex<Vec<Served>>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Scope {
    Namespaced,
    Cluster,
}

#[derive(Clone)]
struct Served {
    group: String,
    api_version: String,
    kind: String,
    plural: String,
    namespaced: bool,
}

impl Api {
    pub(super) fn new(client: reqwest::Client, url: String, user: &User) -> Self {
        Self { client, url, token: user.token.clone(), namespace: "default".into(), served: Arc::default() }
    }

    /// Creates a namespace for one test.
    pub fn new_namespace(&self) -> Self {
        let name = unique("test");
        self.apply(json!({"kind": "Namespace", "metadata": {"name": name}}));
        self.within(&name)
    }

    /// The same access, in another namespace, or with `""` in all of them.
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    pub fn as_user(&self, user: &User) -> Self {
        Self { token: user.token.clone(), ..self.clone() }
    }

    /// Signs in as a ServiceAccount of this namespace.
    pub fn account(&self, name: &str) -> User {
        let path = self.path("ServiceAccount", &format!("{name}/token"));
        let answer = expect(self.request(Method::POST, &path, Some(&json!({"spec": {}}))));
        User { token: text(&answer["status"]["token"]).into(), ..User::new(self.account_name(name)) }
    }

    /// What RBAC and the audit log call a ServiceAccount of this namespace.
    pub fn account_name(&self, name: &str) -> String {
        format!("system:serviceaccount:{}:{name}", self.namespace)
    }

    /// Asks the server. The resource is as in `deployments.apps`, and may be followed by a space and a name.
    pub fn may(&self, user: &str, verb: &str, resource: &str) -> bool {
        let (resource, name) = resource.split_once(' ').unwrap_or((resource, ""));
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let action =
            json!({"verb": verb, "group": group, "resource": resource, "namespace": self.namespace, "name": name});
        let spec = json!({"user": user, "resourceAttributes": action});
        self.create(json!({"kind": "SubjectAccessReview", "spec": spec}))["status"]["allowed"] == true
    }

    pub fn through(&self, proxy: &Proxy) -> Self {
        Self { url: format!("http://{}", proxy.address()), ..self.clone() }
    }

    /// Applies objects on the server, with force, and returns the last as it was stored. They may
    /// leave out `apiVersion`. The kind of a CRD is served by the time this returns.
    #[track_caller]
    pub fn apply(&self, objects: impl Objects) -> Value {
        expect(self.try_apply(objects))
    }

    /// The error is the server's `Status`.
    pub fn try_apply(&self, objects: impl Objects) -> Result<Value, Value> {
        let mut stored = Value::Null;
        for mut object in objects.objects() {
            let collection = self.locate(&mut object);
            let name = text(&object["metadata"]["name"]);
            let path = format!("{collection}/{name}?fieldManager=test&force=true");
            stored = self.send(Method::PATCH, &path, APPLY_PATCH, Some(&object))?;
            if object["kind"] == CRD {
                let (group, kind) = (&object["spec"]["group"], &object["spec"]["names"]["kind"]);
                self.served.lock().clear();
                eventually(|| self.list(&format!("{}.{}", text(kind), text(group))));
            }
        }
        Ok(stored)
    }

    /// Unlike `apply`, this takes `generateName`, and fails if the object exists.
    #[track_caller]
    pub fn create(&self, mut object: Value) -> Value {
        let collection = self.locate(&mut object);
        expect(self.send(Method::POST, &collection, JSON, Some(&object)))
    }

    /// A create as a dry run: the object as it would be stored or the server's `Status`, and the server's warnings.
    pub fn rehearse(&self, mut object: Value) -> (Result<Value, Value>, Vec<String>) {
        let url = format!("{}{}?dryRun=All", self.url, self.locate(&mut object));
        runtime().block_on(async {
            let response = self.client.post(url).bearer_auth(&self.token).json(&object).send().await.unwrap();
            let warnings = response.headers().get_all("warning").iter();
            let warnings =
                warnings.map(|it| serde_json::from_slice(&it.as_bytes()["299 - ".len()..]).unwrap()).collect();
            let (is_allowed, answer) = (response.status().is_success(), response.json().await.unwrap());
            (if is_allowed { Ok(answer) } else { Err(answer) }, warnings)
        })
    }

    /// `null` if there is no such object, so that indexing goes on working.
    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        match self.request(Method::GET, &self.path(kind, name), None) {
            Err(status) if status["code"] == 404 => Value::Null,
            answer => expect(answer),
        }
    }

    #[track_caller]
    pub fn exists(&self, kind: &str, name: &str) -> bool {
        !self.get(kind, name).is_null()
    }

    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.select(kind, "")
    }

    /// The objects that match a label selector.
    #[track_caller]
    pub fn select(&self, kind: &str, selector: &str) -> Vec<Value> {
        let selector: String = form_urlencoded::byte_serialize(selector.as_bytes()).collect();
        let path = format!("{}?labelSelector={selector}", self.path(kind, ""));
        let mut list = expect(self.request(Method::GET, &path, None));
        serde_json::from_value(list["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn names(&self, kind: &str) -> Vec<String> {
        let name = |object: &Value| text(&object["metadata"]["name"]).to_owned();
        self.list(kind).iter().map(name).collect()
    }

    /// The Events in this namespace about objects of this name.
    #[track_caller]
    pub fn events(&self, name: &str) -> Vec<Value> {
        let mut events = self.list("Event");
        events.retain(|event| event["involvedObject"]["name"] == name);
        events
    }

    /// A merge patch. For a subresource, pass `NAME/status`.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        expect(self.try_patch(kind, name, &patch))
    }

    pub fn try_patch(&self, kind: &str, name: &str, patch: &Value) -> Result<Value, Value> {
        self.send(Method::PATCH, &self.path(kind, name), MERGE_PATCH, Some(patch))
    }

    /// Sets a label, or with `Value::Null` removes it.
    #[track_caller]
    pub fn label(&self, kind: &str, name: &str, key: &str, value: impl Into<Value>) -> Value {
        let labels = json!({key: value.into()});
        self.patch(kind, name, json!({"metadata": {"labels": labels}}))
    }

    /// Sets an annotation, or with `Value::Null` removes it.
    #[track_caller]
    pub fn annotate(&self, kind: &str, name: &str, key: &str, value: impl Into<Value>) -> Value {
        let annotations = json!({key: value.into()});
        self.patch(kind, name, json!({"metadata": {"annotations": annotations}}))
    }

    /// Asks for the deletion, and does not wait for finalizers.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        expect(self.request(Method::DELETE, &self.path(kind, name), None));
        if kind == CRD {
            self.served.lock().clear();
        }
    }

    /// A CRD that takes any fields and has a status subresource. Its plural is the kind with an `s`.
    ///
    /// Give it a group of its own, such as `unique("g") + ".example.com"`. The server holds up each
    /// create for 2 s in a CRD's first 5 s, so use the ready-made `Widget` where that serves.
    pub fn crd(group: &str, kind: &str, scope: Scope) -> Value {
        let plural = format!("{}s", kind.to_lowercase());
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": CRD,
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "names": {"kind": kind, "plural": plural},
                "scope": format!("{scope:?}"),
                "versions": [{
                    "name": "v1",
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": anything},
                }],
            },
        })
    }

    /// Any request. An answer that is not JSON comes as a string.
    pub fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Value> {
        self.send(method, path, JSON, body)
    }

    /// The URL path of an object, or with an empty name of its collection.
    pub fn path(&self, kind: &str, name: &str) -> String {
        let collection = self.resolve(kind, None).collection(&self.namespace);
        format!("{collection}/{name}").trim_end_matches('/').into()
    }

    /// Fills in the object's `apiVersion`, and returns the path of its collection.
    fn locate(&self, object: &mut Value) -> String {
        let served = self.resolve(text(&object["kind"]), object["apiVersion"].as_str());
        object["apiVersion"] = json!(served.api_version);
        object["kind"] = json!(served.kind);
        let namespace = object["metadata"]["namespace"].as_str();
        served.collection(namespace.unwrap_or(&self.namespace))
    }

    fn resolve(&self, name: &str, api_version: Option<&str>) -> Served {
        let (kind, group) = match name.split_once('.') {
            Some((kind, group)) => (kind, Some(group)),
            None => (name, None),
        };
        let find = || {
            let served = self.served.lock();
            let mut found = served.iter().filter(|served| {
                served.kind == kind
                    && group.is_none_or(|group| served.group == group)
                    && api_version.is_none_or(|version| served.api_version == version)
            });
            let first = found.next()?;
            let clear = first.group.is_empty() || found.all(|other| other.group == first.group);
            assert!(clear, "several groups serve {kind}: write {kind}.GROUP");
            Some(first.clone())
        };
        find().unwrap_or_else(|| {
            eventually(|| {
                *self.served.lock() = self.discover();
                find().unwrap_or_else(|| panic!("the server has no kind {name}"))
            })
        })
    }

    /// The core group comes first, and within a group the preferred version.
    fn discover(&self) -> Vec<Served> {
        let each = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let mut served = Vec::new();
        for root in ["/api", "/apis"] {
            let groups = expect(self.send(Method::GET, root, DISCOVERY, None));
            for group in each(&groups["items"]) {
                let name = group["metadata"]["name"].as_str().unwrap_or_default();
                for version in each(&group["versions"]) {
                    let api_version = format!("{name}/{}", text(&version["version"]));
                    served.extend(each(&version["resources"]).iter().map(|resource| Served {
                        group: name.into(),
                        api_version: api_version.trim_start_matches('/').into(),
                        kind: resource["responseKind"]["kind"].as_str().unwrap_or("").into(),
                        plural: text(&resource["resource"]).into(),
                        namespaced: resource["scope"] == "Namespaced",
                    }));
                }
            }
        }
        served
    }

    /// `media_type` is the body's if there is one, and else the one to ask for.
    fn send(&self, method: Method, path: &str, media_type: &str, body: Option<&Value>) -> Result<Value, Value> {
        let request = self.client.request(method, format!("{}{path}", self.url));
        let request = request.bearer_auth(&self.token);
        let request = match body {
            Some(body) => request.header("content-type", media_type).json(body),
            None => request.header("accept", format!("{media_type}, */*")),
        };
        let (code, text) = fetch(request).map_err(|error| json!({"code": 0, "message": format!("{error:?}")}))?;
        let answer = serde_json::from_str(&text).unwrap_or(Value::String(text));
        match code {
            200..300 => Ok(answer),
            _ if answer["kind"] == "Status" => Err(answer),
            _ => Err(json!({"code": code, "message": answer})),
        }
    }
}

impl Served {
    fn collection(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let (version, plural) = (&self.api_version, &self.plural);
        if self.namespaced && !namespace.is_empty() {
            format!("/{root}/{version}/namespaces/{namespace}/{plural}")
        } else {
            format!("/{root}/{version}/{plural}")
        }
    }
}

/// Sends a request, and returns the answer's code and body.
pub fn fetch(request: reqwest::RequestBuilder) -> reqwest::Result<(u16, String)> {
    runtime().block_on(async {
        let response = request.timeout(Duration::from_secs(60)).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    })
}

#[track_caller]
fn expect(answer: Result<Value, Value>) -> Value {
    match answer {
        Ok(value) => value,
        Err(status) => panic!("request failed ({}): {}", status["code"], status["message"]),
    }
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}
