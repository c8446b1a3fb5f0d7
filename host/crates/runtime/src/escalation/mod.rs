//! The rights that the API server asks for beyond a write's own verb, such as `bind` for a RoleBinding.
//!
//! The server asks them of the host, which holds those of all its plugins. So they are asked here of the one that writes.

#[cfg(test)]
mod tests;

use pintle_core::{Access, ApiError, Grant, KindRef, OWN_GROUP, reason, request::Target};
use serde_json::Value;
use smol_str::SmolStr;

const RBAC: &str = "rbac.authorization.k8s.io";
const CERTIFICATES: &str = "certificates.k8s.io";
const ADMISSION: &str = "admissionregistration.k8s.io";

/// A role's rules multiply out, so a small one can give billions of rights. `admin` gives under a thousand.
const MAX_COMPARED_RIGHTS: usize = 10_000;

/// Whoever writes.
pub trait Author {
    fn allows(&self, access: &Access<'_>) -> bool;
    /// None if the kind is not served.
    fn plural(&self, group: &str, kind: &str) -> Option<SmolStr>;
}

/// What a write would do.
#[derive(Default)]
pub struct ProposedWrite {
    /// None if there is no such object, or the host may not read it.
    pub old: Option<Value>,
    pub new: Value,
    /// The object that [`EscalationReview::referent`] names, on the same terms.
    pub referent: Option<Value>,
}

#[derive(Clone, Copy)]
enum Check {
    Role,
    Binding,
    Approval,
    Signature,
    TrustBundle,
    Policy,
    PolicyBinding(&'static str),
}

pub struct EscalationReview<'a, A> {
    check: Check,
    write: Access<'a>,
    author: &'a A,
}

impl<'a, A: Author> EscalationReview<'a, A> {
    /// None if the write needs no further right, or its author has all that it could need.
    pub fn of(write: Access<'a>, author: &'a A) -> Option<Self> {
        let check = match (write.group, write.resource, write.subresource) {
            _ if write.verb == "delete" => return None,
            (RBAC, "roles" | "clusterroles", "") => Check::Role,
            (RBAC, "rolebindings" | "clusterrolebindings", "") => Check::Binding,
            (CERTIFICATES, "certificatesigningrequests", "approval") => Check::Approval,
            (CERTIFICATES, "certificatesigningrequests" | "podcertificaterequests", "status") => Check::Signature,
            (CERTIFICATES, "clustertrustbundles", "") => Check::TrustBundle,
            (ADMISSION, "validatingadmissionpolicies" | "mutatingadmissionpolicies", "") => Check::Policy,
            (ADMISSION, "validatingadmissionpolicybindings", "") => Check::PolicyBinding("ValidatingAdmissionPolicy"),
            (ADMISSION, "mutatingadmissionpolicybindings", "") => Check::PolicyBinding("MutatingAdmissionPolicy"),
            _ => return None,
        };
        Some(Self { check, write, author }).filter(|review| !review.is_foregone())
    }

    fn is_foregone(&self) -> bool {
        let reads_all = |verb| self.holds(&self.right(verb, "*", "*", ""));
        match self.check {
            Check::Role => self.author.allows(&self.escalate()),
            Check::Binding => ["Role", "ClusterRole"].iter().all(|kind| self.author.allows(&self.bind(kind, ""))),
            Check::Approval => self.signer("approve", "").is_ok(),
            Check::Signature => self.signer("sign", "").is_ok(),
            Check::TrustBundle => self.signer("attest", "").is_ok(),
            Check::Policy => reads_all("get"),
            Check::PolicyBinding(_) => reads_all("get") && reads_all("list"),
        }
    }

    /// The role or the policy that a binding names, if the verdict depends on it.
    pub fn referent(&self, new: &Value) -> Option<Target> {
        let (group, kind, name) = match self.check {
            Check::Binding if !self.author.allows(&self.bind_in(new)) => {
                (RBAC, text(&new["roleRef"]["kind"]), &new["roleRef"]["name"])
            }
            Check::PolicyBinding(kind) => (ADMISSION, kind, &new["spec"]["policyName"]),
            _ => return None,
        };
        let namespace = if kind == "Role" { self.write.namespace } else { "" };
        let kind = KindRef { cluster: self.write.cluster.into(), ..KindRef::new(group, "", kind) };
        Some(Target::named(kind, namespace, text(name)))
    }

    pub fn verdict(&self, change: &ProposedWrite) -> Result<(), ApiError> {
        let ProposedWrite { old, new, referent } = change;
        let keeps = |path| old.as_ref().is_some_and(|old| old.pointer(path) == new.pointer(path));
        let (spec, signer) = (&new["spec"], text(&new["spec"]["signerName"]));
        match self.check {
            Check::Role | Check::Binding | Check::TrustBundle if change.is_for_the_collector() => Ok(()),
            // Such a role takes in the rules of any other.
            Check::Role if old.iter().chain([new]).any(|role| !role["aggregationRule"].is_null()) => {
                Err(lacks(&self.escalate(), ", which a role with an aggregationRule needs"))
            }
            Check::Role => self.require_rules(new, &self.escalate()),
            Check::Binding => match (self.bind_in(new), referent) {
                (bind, _) if self.author.allows(&bind) => Ok(()),
                (bind, Some(role)) => self.require_rules(role, &bind),
                (bind, None) => Err(lacks(&bind, ", and the role does not exist, or the host may not get it")),
            },
            Check::Approval => self.signer("approve", signer),
            Check::Signature if keeps("/status") => Ok(()),
            Check::Signature => self.signer("sign", signer),
            Check::TrustBundle if signer.is_empty() => Ok(()),
            Check::TrustBundle => self.signer("attest", signer),
            Check::Policy if spec["paramKind"].is_null() || keeps("/spec/paramKind") => Ok(()),
            Check::Policy => self.require_params(&spec["paramKind"], "get", "", ""),
            Check::PolicyBinding(_) if spec["paramRef"].is_null() => Ok(()),
            Check::PolicyBinding(_) if keeps("/spec/paramRef") && keeps("/spec/policyName") => Ok(()),
            Check::PolicyBinding(_) => {
                let kind = referent.as_ref().map_or(&Value::Null, |policy| &policy["spec"]["paramKind"]);
                let [namespace, name] = ["namespace", "name"].map(|field| text(&spec["paramRef"][field]));
                self.require_params(kind, if name.is_empty() { "list" } else { "get" }, namespace, name)
            }
        }
    }

    /// With no `waiver`, an author may give only the rights that it holds where the write is.
    fn require_rules(&self, role: &Value, waiver: &Access<'_>) -> Result<(), ApiError> {
        let mut room = MAX_COMPARED_RIGHTS;
        for rule in items(&role["rules"]) {
            if !rule["nonResourceURLs"].is_null() {
                return Err(lacks(waiver, ", which a role with nonResourceURLs needs"));
            }
            let list = |field: &str| items(&rule[field]).map(text).map(SmolStr::new).collect();
            let given = Grant {
                api_groups: list("apiGroups"),
                resources: list("resources"),
                verbs: list("verbs"),
                resource_names: list("resourceNames"),
                namespaces: vec![self.write.namespace.into()],
                cluster: self.write.cluster.into(),
            };
            let too_many = || lacks(waiver, &format!(", which a role with over {MAX_COMPARED_RIGHTS} rights needs"));
            room = room.checked_sub(given.access_count()).ok_or_else(too_many)?;
            if let Some(right) = given.accesses().iter().find(|right| !self.holds(right)) {
                return Err(lacks(waiver, &format!(", and also {right}, which the role gives")));
            }
        }
        Ok(())
    }

    /// A policy can tell what its parameters hold. Of a kind that is unknown, they could be anything.
    fn require_params(&self, kind: &Value, verb: &str, namespace: &str, name: &str) -> Result<(), ApiError> {
        let version = kind["apiVersion"].as_str();
        let group = version.map_or("*", |version| version.rsplit_once('/').map_or("", |(group, _)| group));
        let plural = self.author.plural(group, text(&kind["kind"])).unwrap_or("*".into());
        let read = Access { namespace, ..self.right(verb, group, &plural, name) };
        if self.author.allows(&read) { Ok(()) } else { Err(lacks(&read, ", for the policy's parameters")) }
    }

    /// `example.com/*` stands for all the signers of a domain.
    fn signer(&self, verb: &str, name: &str) -> Result<(), ApiError> {
        let domain = name.split_once('/').map(|(domain, _)| format!("{domain}/*"));
        let right = self.right(verb, CERTIFICATES, "signers", name);
        let is_held = self.author.allows(&right)
            || domain.is_some_and(|domain| self.author.allows(&Access { name: &domain, ..right }));
        if is_held { Ok(()) } else { Err(lacks(&right, "")) }
    }

    /// A role's `*` covers our own group, and a grant's does not.
    fn holds(&self, right: &Access<'_>) -> bool {
        self.author.allows(right) && (right.group != "*" || self.author.allows(&Access { group: OWN_GROUP, ..*right }))
    }

    fn escalate(&self) -> Access<'a> {
        Access { verb: "escalate", ..self.write }
    }

    fn bind<'b>(&'b self, kind: &str, name: &'b str) -> Access<'b> {
        Access { verb: "bind", resource: if kind == "Role" { "roles" } else { "clusterroles" }, name, ..self.write }
    }

    fn bind_in<'b>(&'b self, binding: &'b Value) -> Access<'b> {
        self.bind(text(&binding["roleRef"]["kind"]), text(&binding["roleRef"]["name"]))
    }

    /// One that holds in the whole cluster.
    fn right<'b>(&'b self, verb: &'b str, group: &'b str, resource: &'b str, name: &'b str) -> Access<'b> {
        Access { cluster: self.write.cluster, verb, group, resource, subresource: "", namespace: "", name }
    }
}

impl ProposedWrite {
    /// Whether it touches nothing but owners and finalizers.
    fn is_for_the_collector(&self) -> bool {
        let rest = |object: &Value| {
            let mut object = object.clone();
            if let Some(metadata) = object["metadata"].as_object_mut() {
                metadata.retain(|field, _| !["ownerReferences", "finalizers"].contains(&field.as_str()));
            }
            object
        };
        self.old.as_ref().is_some_and(|old| rest(old) == rest(&self.new))
    }
}

fn lacks(right: &Access<'_>, why: &str) -> ApiError {
    let name = if right.name.is_empty() { String::new() } else { format!(" for {:?}", right.name) };
    ApiError::new(reason::NOT_GRANTED, format_args!("not granted: the manifest's grants lack {right}{name}{why}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
