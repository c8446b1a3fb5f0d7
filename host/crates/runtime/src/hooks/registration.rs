//! What the API server is told: an installation's two webhook configurations, and where they lead.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use pintle_core::{Hook, HookRole, Resource, manifest::AdmissionRule, marks};
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::coverage::{self, Exemptions};

/// On a configuration: the ID of each controller's [`Offer`] that it holds.
const OFFERS: &str = "pintle.dev/offers";
const ANY_VERSION: &str = "any";
/// The API server waits this much longer than the host, so that the host's answer names the plugin.
const MARGIN: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// How the API server reaches the replicas.
#[derive(Clone, Debug)]
pub enum Address {
    /// With no slash at its end, and the host in it.
    Url {
        base: String,
        host: String,
    },
    Service {
        namespace: String,
        name: String,
        port: u16,
    },
}

impl Address {
    /// What the API server checks the certificate against.
    pub fn host(&self) -> String {
        match self {
            Self::Url { host, .. } => host.clone(),
            Self::Service { namespace, name, .. } => format!("{name}.{namespace}.svc"),
        }
    }

    pub fn client_config(&self, prefix: &str, route: &HookRoute, bundle: &str) -> Value {
        let (path, bundle) = (format!("/{prefix}{route}"), BASE64_STANDARD.encode(bundle));
        match self {
            Self::Url { base, .. } => json!({"url": format!("{base}{path}"), "caBundle": bundle}),
            Self::Service { namespace, name, port } => {
                let service = json!({"namespace": namespace, "name": name, "port": port, "path": path});
                json!({"service": service, "caBundle": bundle})
            }
        }
    }
}

/// A path on the webhook server, which is `/PREFIX/ROLE/CONTROLLER/SUBJECT`, without its prefix.
///
/// For admission the prefix is the UID of the webhook configuration. It is a token: only the API server, and whoever
/// may read that object, can ask a hook. For conversion it changes to have the API server drop what it has cached.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HookRoute {
    pub role: HookRole,
    pub controller: SmolStr,
    /// A CRD's name, or for admission the version that the hooks take, which is empty for any. Each version has its
    /// own webhook, or a client could choose which hooks judge it.
    pub subject: SmolStr,
}

impl HookRoute {
    pub fn of(client_config: &Value) -> Option<Self> {
        path_in(client_config)?.parse().ok()
    }

    pub fn prefix_in(path: &str) -> &str {
        path.rsplit('/').nth(3).unwrap_or_default()
    }
}

fn path_in(client_config: &Value) -> Option<&str> {
    client_config["url"].as_str().or(client_config["service"]["path"].as_str())
}

/// Those with which the API server calls now, or will. They differ after a backup's restore.
pub fn tokens_in(configuration: &Value) -> impl Iterator<Item = &str> {
    let paths =
        configuration["webhooks"].as_array().into_iter().flatten().filter_map(|it| path_in(&it["clientConfig"]));
    paths.map(HookRoute::prefix_in).chain(configuration["metadata"]["uid"].as_str()).filter(|token| !token.is_empty())
}

impl fmt::Display for HookRoute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = if self.subject.is_empty() { ANY_VERSION } else { &self.subject };
        write!(f, "/{}/{}/{subject}", self.role, self.controller)
    }
}

impl FromStr for HookRoute {
    type Err = ();

    /// A proxy in front may have added to the start of the path.
    fn from_str(path: &str) -> Result<Self, ()> {
        let [subject, controller, role, _] = path.rsplitn(4, '/').collect::<Vec<_>>()[..] else { return Err(()) };
        let role = serde_json::from_value(role.into()).map_err(drop)?;
        Ok(Self {
            role,
            controller: controller.into(),
            subject: if subject == ANY_VERSION { "" } else { subject }.into(),
        })
    }
}

/// The admission hooks of one version of a plugin.
#[derive(Clone, Debug)]
pub struct Offer {
    /// Equal for versions that are registered alike.
    pub id: SmolStr,
    rules: Vec<AdmissionRule>,
    hooks: Vec<Hook>,
}

impl Offer {
    /// None if there are no rules.
    pub fn new(rules: &[AdmissionRule], hooks: &[Hook]) -> Option<Self> {
        let hooks: Vec<_> = hooks.iter().filter(|hook| hook.role != HookRole::Convert).cloned().collect();
        let kinds: BTreeSet<_> = hooks.iter().map(Hook::to_string).collect();
        let id = marks::digest(&json!([rules, kinds]).to_string())[..12].into();
        (!rules.is_empty()).then(|| Self { id, rules: rules.into(), hooks })
    }

    /// Entries that no hook uses, and hooks that no entry covers. Either may be a slip.
    pub fn warnings(&self, served: &[&Resource]) -> Vec<String> {
        let meet = |rule, hook: &Hook| {
            !coverage::operations(rule, hook.role).is_empty() && !targets(rule, hook, served).is_empty()
        };
        let idle = self.rules.iter().enumerate().filter(|(_, rule)| !self.hooks.iter().any(|hook| meet(rule, hook)));
        let uncalled = self.hooks.iter().filter(|hook| !self.rules.iter().any(|rule| meet(rule, hook)));
        let idle =
            idle.map(|(index, _)| format!("spec.admission[{index}] covers nothing that the plugin has a hook for"));
        idle.chain(uncalled.map(|hook| format!("its hook to {hook} is not called: spec.admission lacks it"))).collect()
    }
}

/// What the leader wants registered for one controller.
pub enum WantedHooks {
    Offer(Offer),
    /// Whatever is there now: some replica cannot serve the new offer yet, or the leader has none.
    Unchanged,
}

/// All that goes into a configuration but the offers.
pub struct Context<'a> {
    pub address: &'a Address,
    pub exemptions: &'a Exemptions,
    /// The authorities to trust, in PEM.
    pub bundle: &'a str,
    /// One version of each kind.
    pub served: &'a [&'a Resource],
}

/// The ID of each controller's offer in a configuration.
pub fn offers_in(configuration: &Value) -> BTreeMap<SmolStr, SmolStr> {
    serde_json::from_str(configuration["metadata"]["annotations"][OFFERS].as_str().unwrap_or_default())
        .unwrap_or_default()
}

impl Context<'_> {
    /// The configuration for hooks in one role, to be applied. A controller that `wanted` lacks has none.
    ///
    /// One that is not `stored` yet is made empty, since its paths need its UID.
    pub fn configuration(&self, role: HookRole, wanted: &BTreeMap<SmolStr, WantedHooks>, stored: &Value) -> Value {
        let (mut webhooks, mut offers, mut stored_offers) = (Vec::new(), BTreeMap::new(), offers_in(stored));
        let token = stored["metadata"]["uid"].as_str().unwrap_or_default();
        for (controller, wanted) in wanted.iter().filter(|_| !token.is_empty()) {
            let id = match wanted {
                WantedHooks::Offer(offer) => {
                    webhooks.extend(self.webhooks(role, controller, offer, token));
                    Some(offer.id.clone())
                }
                WantedHooks::Unchanged => {
                    let all = stored["webhooks"].as_array().into_iter().flatten();
                    webhooks.extend(all.filter_map(|webhook| self.kept(controller, webhook, token)));
                    stored_offers.remove(controller)
                }
            };
            offers.extend(id.map(|id| (controller, id)));
        }
        json!({"metadata": {"annotations": {OFFERS: json!(offers).to_string()}}, "webhooks": webhooks})
    }

    fn webhooks(&self, role: HookRole, controller: &SmolStr, offer: &Offer, token: &str) -> Vec<Value> {
        let mut webhooks = Vec::new();
        for (index, rule) in offer.rules.iter().enumerate() {
            let operations = coverage::operations(rule, role);
            let mut by_version = BTreeMap::<_, BTreeSet<_>>::new();
            for hook in offer.hooks.iter().filter(|hook| hook.role == role && !operations.is_empty()) {
                by_version.entry(&hook.kind.version).or_default().extend(targets(rule, hook, self.served));
            }
            let scope = if rule.namespaces.is_empty() { "*" } else { "Namespaced" };
            let as_rule = |[group, version, resource]: &[SmolStr; 3]| {
                json!({
                    "apiGroups": [group], "apiVersions": [version], "resources": [resource], "operations": operations, "scope": scope,
                })
            };
            for (version, targets) in by_version.iter().filter(|(_, targets)| !targets.is_empty()) {
                let route = HookRoute { role, controller: controller.clone(), subject: (*version).clone() };
                let version = if version.is_empty() { ANY_VERSION } else { version };
                webhooks.push(json!({
                    "name": format!("{role}-{index}-{version}.{controller}.pintle.dev"),
                    "clientConfig": self.address.client_config(token, &route, self.bundle),
                    "rules": Vec::from_iter(targets.iter().map(as_rule)),
                    "namespaceSelector": self.exemptions.namespace_selector(rule),
                    "matchConditions": self.exemptions.match_conditions(rule),
                    "matchPolicy": "Equivalent",
                    "failurePolicy": rule.failure_policy,
                    "timeoutSeconds": (time_for(rule) + MARGIN).as_secs_f64().ceil() as u64,
                    "sideEffects": "None",
                    "admissionReviewVersions": ["v1"],
                }));
            }
        }
        webhooks
    }

    /// A stored webhook, if it is this controller's, with today's address and authorities.
    fn kept(&self, controller: &str, webhook: &Value, token: &str) -> Option<Value> {
        let route = HookRoute::of(&webhook["clientConfig"])?;
        let mut webhook = (route.controller == controller).then(|| webhook.clone())?;
        webhook["clientConfig"] = self.address.client_config(token, &route, self.bundle);
        Some(webhook)
    }
}

/// How long the host gives the hooks of a request that this entry covers.
pub fn time_for(rule: &AdmissionRule) -> Duration {
    rule.timeout.min(LONGEST_WAIT - MARGIN)
}

/// The group, version and resource of all that the entry covers and the hook takes.
fn targets(rule: &AdmissionRule, hook: &Hook, served: &[&Resource]) -> BTreeSet<[SmolStr; 3]> {
    let (wanted, any) = (&hook.kind, SmolStr::new_static("*"));
    let version = if wanted.version.is_empty() { &any } else { &wanted.version };
    let known = served.iter().find(|it| it.group == wanted.group && it.kind == wanted.kind);
    let target = |group: &SmolStr, path: &SmolStr| {
        let (resource, subresource) = path.split_at(path.find('/').unwrap_or(path.len()));
        let is_ours = coverage::is_group(group, &wanted.group);
        // Such as Scale or Eviction, which has a group and a version of its own.
        let is_of_subresource = !["", "/status"].contains(&subresource)
            && (known.is_none() || subresource[1..].eq_ignore_ascii_case(&wanted.kind));
        match known {
            _ if wanted.group == "*" => Some([group, version, path].map(SmolStr::clone)),
            _ if wanted.kind == "*" => is_ours.then(|| [&wanted.group, version, path].map(SmolStr::clone)),
            _ if is_of_subresource => Some([group, &any, path].map(SmolStr::clone)),
            Some(known) => (is_ours && ["*", &known.plural].contains(&resource))
                .then(|| [known.group.clone(), version.clone(), format!("{}{subresource}", known.plural).into()]),
            // Its CRD may be yet to come, and the first objects must not slip through.
            None => (is_ours && !served.iter().any(|it| it.group == wanted.group && it.plural == resource))
                .then(|| [&wanted.group, version, path].map(SmolStr::clone)),
        }
    };
    rule.api_groups.iter().flat_map(|group| rule.resources.iter().filter_map(|path| target(group, path))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offer(rules: &str, hooks: &str) -> Offer {
        let (rules, hooks): (Vec<_>, Vec<_>) =
            (serde_saphyr::from_str(rules).unwrap(), serde_saphyr::from_str(hooks).unwrap());
        Offer::new(&rules, &hooks).unwrap()
    }

    fn with_context<T>(bundle: &str, work: impl FnOnce(Context<'_>) -> T) -> T {
        let served = [("", "Pod", "pods"), ("a.io", "A", "as")].map(|(group, kind, plural)| Resource {
            group: group.into(),
            version: "v1".into(),
            kind: kind.into(),
            plural: plural.into(),
            namespaced: true,
        });
        let address = Address::Service { namespace: "home".into(), name: "hooks".into(), port: 443 };
        work(Context { address: &address, exemptions: &Exemptions::new(None, &[]), bundle, served: &served.each_ref() })
    }

    fn registered(role: HookRole, offer: Offer) -> Value {
        let (wanted, empty) = ([("c".into(), WantedHooks::Offer(offer))].into(), json!({"metadata": {"uid": "uid"}}));
        let mut stored = with_context("first", |it| it.configuration(role, &wanted, &empty));
        stored["metadata"]["uid"] = "uid".into();
        stored
    }

    fn summary(configuration: &Value) -> Vec<String> {
        let of_webhook = |webhook: &Value| {
            let rules = webhook["rules"].as_array().unwrap().iter();
            let rules =
                rules.map(|it| format!(" {}/{}/{}", it["apiGroups"][0], it["apiVersions"][0], it["resources"][0]));
            format!("{}{}", webhook["clientConfig"]["service"]["path"], String::from_iter(rules)).replace('"', "")
        };
        configuration["webhooks"].as_array().unwrap().iter().map(of_webhook).collect()
    }

    #[test]
    fn the_server_sends_only_what_a_hook_takes_and_in_each_hooks_own_version() {
        let hooks = "
            - {type: validate, kind: {group: a.io, version: v1, kind: A}}
            - {type: validate, kind: {group: a.io, version: v2, kind: A}}
            - {type: mutate, kind: {group: '', kind: Pod}}";
        let offer = offer("[{apiGroups: ['*'], resources: [pods, as], operations: [CREATE], mutate: true}]", hooks);
        let expected = ["/uid/validate/c/v1 a.io/v1/as", "/uid/validate/c/v2 a.io/v2/as"];
        assert_eq!(summary(&registered(HookRole::Validate, offer.clone())), expected);
        assert_eq!(summary(&registered(HookRole::Mutate, offer)), ["/uid/mutate/c/any /*/pods"]);
    }

    #[test]
    fn a_kind_whose_crd_is_yet_to_come_and_a_subresources_kind_are_covered() {
        let coming = offer(
            "[{apiGroups: [a.io], resources: [as, bs], operations: [CREATE]}]",
            "[{type: validate, kind: {group: a.io, version: v1, kind: B}}]",
        );
        assert_eq!(summary(&registered(HookRole::Validate, coming)), ["/uid/validate/c/v1 a.io/v1/bs"]);
        let rules = "[{apiGroups: [a.io], resources: [as/scale], operations: [UPDATE]}]";
        let scale = offer(rules, "[{type: validate, kind: {group: autoscaling, version: v1, kind: Scale}}]");
        assert_eq!(summary(&registered(HookRole::Validate, scale)), ["/uid/validate/c/v1 a.io/*/as/scale"]);
    }

    #[test]
    fn what_is_left_unchanged_still_gets_new_authorities_and_what_is_not_wanted_goes() {
        let rules = "[{apiGroups: [''], resources: [pods], operations: ['*'], mutate: true}]";
        let stored = registered(HookRole::Mutate, offer(rules, "[{type: mutate, kind: {group: '', kind: Pod}}]"));
        let next = |controller: &str| {
            let wanted = [(controller.into(), WantedHooks::Unchanged)].into();
            with_context("second", |it| it.configuration(HookRole::Mutate, &wanted, &stored))
        };
        assert_eq!((summary(&next("c")), offers_in(&next("c"))), (summary(&stored), offers_in(&stored)));
        assert_eq!(next("c")["webhooks"][0]["clientConfig"]["caBundle"], BASE64_STANDARD.encode("second"));
        assert_eq!((summary(&next("other")).len(), offers_in(&next("other")).len()), (0, 0));
    }

    #[test]
    fn an_entry_with_no_hook_and_a_hook_with_no_entry_are_named() {
        let rules = "[{apiGroups: [''], resources: [pods], operations: [CREATE]}]";
        let offer = offer(rules, "[{type: mutate, kind: {group: '', kind: Pod}}]");
        let expected = [
            "spec.admission[0] covers nothing that the plugin has a hook for",
            "its hook to mutate Pod is not called: spec.admission lacks it",
        ];
        assert_eq!(with_context("", |it| offer.warnings(it.served)), expected);
    }
}
