//! One loaded version of a controller: what a swap replaces.

use std::{collections::BTreeMap, fmt::Display, sync::Arc};

use parking_lot::Mutex;
use pintle_core::{
    Access, ApiError, Digest, Grant, KindPattern,
    builtin::Builtin,
    description::{
        Description, Route, {self},
    },
    manifest::Spec,
    reason,
    status::{
        Problem, {self},
    },
};
use pintle_kube::{Catalog, Cluster};
use pintle_wasm::{Code, CodeError, FaultKind, Guest, Settings, Wasm};
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    Controller, Feed, Verdicts,
    live::Live,
    predicates::{Chain, Predicate, Test},
    secrets::NamedSecret,
    watches::Watches,
};

/// A spec with the components that it names.
#[derive(Clone)]
pub struct Release {
    pub spec: Arc<Spec>,
    pub reconciler: Wasm,
    /// One for each of the spec's predicates; none for a built-in.
    pub predicates: Vec<Option<Wasm>>,
}

pub(super) struct Version {
    pub spec: Arc<Spec>,
    pub reconciler: Arc<Guest>,
    pub description: Arc<Description>,
    /// The manifest's predicates and the description's that name kinds.
    pub by_kind: Chain,
    /// One chain for each of the description's watches.
    pub by_watch: Vec<Chain>,
    /// Of the manifest's predicates, in its order.
    pub predicate_digests: Vec<Option<Digest>>,
    /// By the manifest's names. The host's own cluster has the empty one.
    pub clusters: BTreeMap<SmolStr, NamedCluster>,
    pub secrets: BTreeMap<SmolStr, Arc<NamedSecret>>,
    pub watches: Watches,
}

pub(super) struct NamedCluster {
    pub cluster: Arc<Cluster>,
    /// The last catalog whose changes the subscribed keys were told of.
    pub announced: Mutex<Arc<Catalog>>,
}

impl Version {
    pub async fn load(controller: &Controller, release: Release) -> Result<Arc<Self>, Problem> {
        let Release { spec, reconciler, predicates } = release;
        let loader = Loader { controller, spec: &spec, verdicts: Mutex::default() };

        let role = format!("the reconciler {}", spec.reconciler);
        let reconciler = loader.guest(&role, &reconciler, &spec.config, ("controller", Code::is_controller)).await?;
        let described = reconciler.describe(Live::detached(controller)).await;
        let described = described
            .map_err(|fault| Problem::new("DescribeFailed", format_args!("the reconciler's describe: {fault}")))?;
        let description = Arc::new(Description::parse(&described, &controller.name).map_err(invalid_description)?);
        loader.check(&description, reconciler.code())?;
        if description.has_children() {
            controller.owners.enable();
        }

        let own = |predicates: &[description::Predicate]| -> Result<Vec<_>, _> {
            predicates.iter().map(|predicate| loader.described_predicate(predicate, &reconciler)).collect()
        };
        let by_watch =
            description.watches.iter().map(|watch| own(&watch.predicates).map(Chain::new)).collect::<Result<_, _>>()?;
        let mut by_kind = own(&description.predicates)?;
        for (predicate, wasm) in spec.predicates.iter().zip(&predicates) {
            let name = predicate.name();
            let test = match wasm {
                Some(wasm) => {
                    let role = format!("the predicate {name}");
                    let guest = loader.guest(&role, wasm, &predicate.config, ("predicate", Code::is_predicate)).await?;
                    Test::Guest { guest, callback: SmolStr::default() }
                }
                None => {
                    let builtin = Builtin::new(predicate.builtin.as_deref().unwrap_or_default(), &predicate.config);
                    Test::Builtin(builtin.map_err(|cause| Problem::new("InvalidConfig", cause))?)
                }
            };
            by_kind.push(loader.predicate(name, Some(predicate.kinds.clone()), test));
        }

        let services = &controller.services;
        let remotes = spec.clusters.iter().map(|(name, source)| (name.clone(), services.remotes.connect(source)));
        let clusters = remotes.chain([(SmolStr::default(), services.home.clone())]);
        Ok(Arc::new(Self {
            clusters: clusters
                .map(|(name, cluster)| (name, NamedCluster { announced: cluster.current_catalog().into(), cluster }))
                .collect(),
            predicate_digests: predicates.iter().map(|wasm| wasm.as_ref().map(|wasm| wasm.digest)).collect(),
            secrets: spec
                .secrets
                .iter()
                .map(|(name, entry)| (name.clone(), NamedSecret::follow(controller, entry)))
                .collect(),
            by_kind: Chain::new(by_kind),
            by_watch,
            description,
            reconciler,
            spec,
            watches: Watches::default(),
        }))
    }

    pub fn cluster(&self, name: &str) -> Result<&Arc<Cluster>, ApiError> {
        let named =
            self.clusters.get(name).ok_or_else(|| ApiError::new(reason::UNKNOWN_CLUSTER, no_such_cluster(name)))?;
        Ok(&named.cluster)
    }

    pub fn routes_to_self(&self, feed: &Feed) -> bool {
        self.routes(feed, &Route::Own {})
    }

    /// Whether one of the watches that the feed serves has this route.
    pub fn routes(&self, feed: &Feed, route: &Route) -> bool {
        let has_it = |number: &usize| self.description.watches[*number].route == *route;
        self.watches.served_by(feed).is_some_and(|numbers| numbers.iter().any(has_it))
    }

    pub fn verdicts(&self) -> BTreeMap<SmolStr, Verdicts> {
        self.by_watch.iter().chain([&self.by_kind]).flat_map(Chain::verdicts).collect()
    }

    pub fn guests(&self) -> impl Iterator<Item = &Arc<Guest>> {
        self.by_kind.guests().chain([&self.reconciler])
    }

    /// Returns when any of its clusters' catalogs changes after this call.
    pub fn catalog_change(&self) -> impl Future<Output = ()> + use<> {
        let changes = self.clusters.values().map(|named| {
            let mut catalog = named.cluster.catalog();
            catalog.mark_unchanged();
            Box::pin(async move { drop(catalog.changed().await) })
        });
        let any = futures::future::select_all(changes);
        async { drop(any.await) }
    }
}

pub(super) fn lacks_rule(access: &Access<'_>) -> String {
    format!("not granted: the manifest's grants lack {access}")
}

fn no_such_cluster(name: &str) -> String {
    format!("the manifest's clusters have none named {name:?}")
}

fn invalid_description(cause: impl Display) -> Problem {
    Problem::new("InvalidDescription", format_args!("the reconciler's description is invalid: {cause}"))
}

struct Loader<'a> {
    controller: &'a Controller,
    spec: &'a Spec,
    verdicts: Mutex<BTreeMap<SmolStr, Verdicts>>,
}

impl Loader<'_> {
    /// Compiles a component, starts it, and has it accept its config.
    async fn guest(
        &self,
        role: &str,
        wasm: &Wasm,
        config: &Value,
        export: (&str, fn(&Code) -> bool),
    ) -> Result<Arc<Guest>, Problem> {
        let invalid =
            |cause: &dyn Display| Problem::new("InvalidComponent", format_args!("cannot load {role}: {cause}"));
        let refused =
            |cause: &dyn Display| Problem::new("InvalidConfig", format_args!("{role} refuses its config: {cause}"));

        let sandbox = &self.controller.services.sandbox;
        let code = sandbox.load(wasm).await.map_err(|error| match error {
            CodeError::Interrupted(_) => Problem { reason: status::reason::COMPILE_FAILED, ..invalid(&error) },
            _ => invalid(&error),
        })?;
        let (interface, is_exported) = export;
        if !is_exported(&code) {
            return Err(invalid(&format_args!("the component does not export pintle:plugin/{interface}")));
        }
        let config = if config.is_null() { &Value::Object(serde_json::Map::new()) } else { config };
        let settings = Settings {
            controller_name: self.controller.name.clone(),
            config: config.to_string(),
            memory_limit: self.spec.limits.memory_bytes(),
            timeout: self.spec.limits.call_timeout(),
            usage: self.controller.metrics.usage.clone(),
        };
        let guest = Guest::new(sandbox, code, settings);

        let world = Live::detached(self.controller);
        if let Some(schema) = guest.config_schema(world.clone()).await.map_err(|fault| invalid(&fault))? {
            let verdict = check_against(&schema, config)
                .map_err(|cause| invalid(&format_args!("its config schema is invalid: {cause}")))?;
            verdict.map_err(|cause| refused(&cause))?;
        }
        guest.check_config(world).await.map_err(|fault| match fault.kind {
            FaultKind::Refused => refused(&fault),
            FaultKind::Trap | FaultKind::Timeout => invalid(&fault),
        })?;
        Ok(Arc::new(guest))
    }

    /// All that can be checked without asking a cluster.
    fn check(&self, description: &Description, code: &Code) -> Result<(), Problem> {
        for watch in &description.watches {
            let cluster = watch.kinds.cluster();
            if !cluster.is_empty() && !self.spec.clusters.contains_key(cluster) {
                return Err(Problem::new(reason::UNKNOWN_CLUSTER, no_such_cluster(cluster)));
            }
            if matches!(watch.route, Route::Map { .. }) && !code.is_mapper() {
                return Err(invalid_description(
                    "a watch routes to map, but the component does not export pintle:plugin/mapper",
                ));
            }
        }
        match description.grants.iter().flat_map(Grant::accesses).find(|access| !self.spec.grants.allows(access)) {
            Some(missing) => Err(Problem::new(reason::NOT_GRANTED, lacks_rule(&missing))),
            None => Ok(()),
        }
    }

    fn described_predicate(
        &self,
        predicate: &description::Predicate,
        reconciler: &Arc<Guest>,
    ) -> Result<Predicate, Problem> {
        let (name, test) = match (&predicate.builtin, &predicate.callback) {
            (Some(name), None) => {
                (name, Test::Builtin(Builtin::new(name, &predicate.config).map_err(invalid_description)?))
            }
            (None, Some(_)) if !reconciler.code().is_predicate() => {
                return Err(invalid_description(
                    "it has a callback, but the component does not export pintle:plugin/predicate",
                ));
            }
            (None, Some(name)) => (name, Test::Guest { guest: reconciler.clone(), callback: name.clone() }),
            _ => return Err(invalid_description("a predicate takes exactly one of `builtin` and `callback`")),
        };
        Ok(self.predicate(name.clone(), predicate.kinds.clone(), test))
    }

    /// Predicates of one name count together.
    fn predicate(&self, name: SmolStr, kinds: Option<Vec<KindPattern>>, test: Test) -> Predicate {
        let verdicts = self
            .verdicts
            .lock()
            .entry(name.clone())
            .or_insert_with(|| self.controller.metrics.verdicts_of(&name))
            .clone();
        Predicate { name, kinds, test, verdicts }
    }
}

/// The outer error is the schema's fault, the inner one the config's.
pub fn check_against(schema: &str, config: &Value) -> Result<Result<(), String>, Box<dyn std::error::Error>> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    // The default loader would follow a `$ref` to the host's files.
    compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
    compiler.add_resource("pintle:config", serde_json::from_str(schema)?)?;
    let compiled = compiler.compile("pintle:config", &mut schemas)?;
    Ok(schemas
        .validate(config, compiled)
        .map_err(|error| error.causes.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::check_against;

    #[test]
    fn a_config_that_fails_its_schema_is_told_where() {
        let schema = r#"{"properties": {"size": {"type": "integer"}}}"#;
        assert_eq!(check_against(schema, &json!({"size": 1})).unwrap(), Ok(()));
        assert!(check_against(schema, &json!({"size": "big"})).unwrap().unwrap_err().contains("/size"));
    }

    #[test]
    fn a_schema_cannot_read_the_hosts_files() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{}").unwrap();
        let schema = json!({"$ref": format!("file://{}", file.path().display())});
        assert!(check_against(&schema.to_string(), &json!({})).is_err());
    }
}
