//! Loads a release: compiles its components, has them check their config, and reads their description.

use std::{fmt::Display, sync::Arc};

use k8s_openapi::jiff::Timestamp;
use pintle_core::{
    Grant, Installation,
    builtin::Builtin,
    description::{self, Description, Route},
    manifest::{PredicateSpec, Spec},
    reason,
    status::{self, AcceptedSignature, Problem},
};
use pintle_runtime::{
    api::HostApi,
    events::{Chain, EventHandler, Predicate, Test},
    fault::FaultKind,
};
use pintle_wasm::{Code, CodeError, Guest, Settings, Wasm};
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    Plugin,
    hooks::{self, Admitter, Converter},
    permissions::lacks_rule,
    secrets::NamedSecret,
    version::{Version, no_such_cluster},
    watches::{NamedCluster, Watches},
};

/// A spec with the components that it names.
#[derive(Clone)]
pub struct Release {
    pub spec: Arc<Spec>,
    pub reconciler: Wasm,
    /// One for each of the spec's predicates; none for a built-in.
    pub predicates: Vec<Option<Wasm>>,
    pub signatures: Vec<AcceptedSignature>,
}

/// `api` is what the guests see of the outside meanwhile.
pub(crate) async fn load(plugin: &Plugin, release: Release, api: Arc<dyn HostApi>) -> Result<Arc<Version>, Problem> {
    let Release { spec, reconciler, predicates, signatures } = release;
    let cluster_id = if spec.clusters.is_empty() { Ok(SmolStr::default()) } else { plugin.services.cluster_id().await };
    let installation = Installation {
        name: plugin.services.setup.installation.clone(),
        cluster_id: cluster_id.clone().unwrap_or_default(),
        since: Timestamp::now().as_second(),
    };
    let loader = Loader { plugin, spec: &spec, installation, api };

    let role = format!("the reconciler {}", spec.reconciler);
    let reconciler = loader.guest(&role, &reconciler, &spec.config, ("controller", Code::is_controller)).await?;
    let description = Arc::new(loader.describe(&reconciler).await?);
    if description.lasting_instance {
        if spec.shards > 1 {
            let why = "keeps state in memory, which replicas cannot share";
            return Err(Problem::new(
                status::reason::INVALID_MANIFEST,
                format_args!("spec.shards: must be 1, since {role} {why}"),
            ));
        }
        reconciler.make_lasting();
        // This starts the instance, which would otherwise lengthen the swap.
        let started = reconciler.check_config(loader.api.clone()).await;
        started.map_err(|fault| Problem::new("InvalidComponent", format_args!("cannot start {role}: {fault}")))?;
    }
    if description.routed_to(&Route::Children {}).any(|watch| !watch.kinds.cluster().is_empty()) {
        cluster_id.map_err(|error| {
            let message = format_args!("its children in other clusters need this one's ID, or --cluster-id: {error}");
            Problem::new(status::reason::HOST_FORBIDDEN, message)
        })?;
    }
    let described = |predicates: &[description::DescribedPredicate]| -> Result<Vec<_>, _> {
        predicates.iter().map(|predicate| described_predicate(predicate, &reconciler)).collect()
    };
    let by_watch = description.watches.iter().map(|watch| described(&watch.predicates).map(Chain::new));
    let by_watch = by_watch.collect::<Result<_, _>>()?;
    let mut by_kind = described(&description.predicates)?;
    for (predicate, wasm) in spec.predicates.iter().zip(&predicates) {
        by_kind.push(loader.manifest_predicate(predicate, wasm.as_ref()).await?);
    }
    let handler = EventHandler { controller: plugin.id.mark(), description, by_kind: Chain::new(by_kind), by_watch };

    // Predicates of one name count together.
    let names = handler.chains().flat_map(Chain::predicates).map(|predicate| &predicate.name);
    let verdicts = names.map(|name| (name.clone(), plugin.metrics.verdicts_of(name))).collect();
    let (account, subscriber) = (plugin.services.account_of(&plugin.id, &spec), &plugin.sources.subscriber);
    let home = account.as_ref().map_or(&plugin.services.home, |account| &account.cluster);
    let remotes = spec.clusters.iter().map(|(name, source)| (name.clone(), plugin.services.remotes.connect(source)));
    let clusters = remotes.chain([(SmolStr::default(), home.clone())]);
    let secrets = spec.secrets.iter().map(|(name, entry)| (name.clone(), NamedSecret::follow(home, entry, subscriber)));
    Ok(Arc::new(Version {
        clusters: clusters.map(|(name, cluster)| (name, NamedCluster::new(cluster))).collect(),
        predicate_digests: predicates.iter().map(|wasm| wasm.as_ref().map(|wasm| wasm.digest)).collect(),
        signatures,
        secrets: secrets.collect(),
        watches: Watches::default(),
        regains_seen: account.as_ref().map_or(0, |account| account.regains()).into(),
        admitter: Admitter::new(&spec, &handler.description, &reconciler),
        converter: Converter::new(&spec, &handler.description, &reconciler),
        lasting: reconciler.is_lasting().then(Box::default),
        account,
        verdicts,
        handler,
        reconciler,
        spec,
    }))
}

struct Loader<'a> {
    plugin: &'a Plugin,
    spec: &'a Spec,
    installation: Installation,
    api: Arc<dyn HostApi>,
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

        let sandbox = &self.plugin.services.sandbox;
        let code = sandbox.load(wasm).await.map_err(|error| match error {
            CodeError::Interrupted(_) => Problem { reason: status::reason::COMPILE_FAILED, ..invalid(&error) },
            CodeError::OverBudget(_) => Problem { reason: "OverBudget", ..invalid(&error) },
            _ => invalid(&error),
        })?;
        let (interface, is_exported) = export;
        if !is_exported(&code) {
            return Err(invalid(&format_args!("the component does not export pintle:plugin/{interface}")));
        }
        let config = if config.is_null() { &Value::Object(serde_json::Map::new()) } else { config };
        let settings = Settings {
            controller_name: self.plugin.id.mark(),
            namespace: self.plugin.id.namespace.clone(),
            installation: Some(self.installation.clone()),
            config: config.to_string(),
            memory_limit: self.spec.limits.memory_bytes(),
            timeout: self.spec.limits.call_timeout(),
            usage: self.plugin.metrics.usage.clone(),
        };
        let guest = Guest::new(sandbox, code, settings);

        if let Some(schema) = guest.config_schema(self.api.clone()).await.map_err(|fault| invalid(&fault))? {
            let verdict = check_against(&schema, config)
                .map_err(|cause| invalid(&format_args!("its config schema is invalid: {cause}")))?;
            verdict.map_err(|cause| refused(&cause))?;
        }
        guest.check_config(self.api.clone()).await.map_err(|fault| match fault.kind {
            FaultKind::Refused => refused(&fault),
            FaultKind::Trap | FaultKind::Timeout => invalid(&fault),
        })?;
        Ok(Arc::new(guest))
    }

    async fn manifest_predicate(&self, spec: &PredicateSpec, wasm: Option<&Wasm>) -> Result<GuestPredicate, Problem> {
        let (name, config) = (spec.name(), &spec.config);
        let test = match wasm {
            Some(wasm) => {
                let role = format!("the predicate {name}");
                let guest = self.guest(&role, wasm, config, ("predicate", Code::is_predicate)).await?;
                Test::Guest { guest, callback: SmolStr::default() }
            }
            None => {
                let builtin = Builtin::new(spec.builtin.as_deref().unwrap_or_default(), config);
                Test::Builtin(builtin.map_err(|cause| Problem::new("InvalidConfig", cause))?)
            }
        };
        Ok(Predicate { name, kinds: Some(spec.kinds.clone()), test })
    }

    async fn describe(&self, reconciler: &Guest) -> Result<Description, Problem> {
        let failed = |fault| Problem::new("DescribeFailed", format_args!("the reconciler's describe: {fault}"));
        let json = reconciler.describe(self.api.clone()).await.map_err(failed)?;
        let id = &self.plugin.id;
        let description =
            Description::parse(&json, &id.mark()).map_err(invalid_description)?.confined_to(&id.namespace);
        self.check(&description, reconciler.code()).map(|()| description)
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
        hooks::check(self.spec, description, code, self.plugin.services.setup.exemptions.is_some())?;
        match description.grants.iter().flat_map(Grant::accesses).find(|access| !self.spec.grants.allows(access)) {
            Some(missing) => Err(Problem::new(reason::NOT_GRANTED, lacks_rule(&missing))),
            None => Ok(()),
        }
    }
}

type GuestPredicate = Predicate<Arc<Guest>>;

fn described_predicate(
    predicate: &description::DescribedPredicate,
    reconciler: &Arc<Guest>,
) -> Result<GuestPredicate, Problem> {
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
    Ok(Predicate { name: name.clone(), kinds: predicate.kinds.clone(), test })
}

fn invalid_description(cause: impl Display) -> Problem {
    Problem::new("InvalidDescription", format_args!("the reconciler's description is invalid: {cause}"))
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
