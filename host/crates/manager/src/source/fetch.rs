//! Gets a component's digest, or its bytes, from any kind of source.

use std::{collections::HashMap, fmt::Display, path::Path, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use pintle_core::{
    ApiError, ControllerId, Digest, Projection, Query,
    manifest::{Artifact, KeyRef, ObjectRef, Source, Spec},
    request::Target,
    status::{Problem, reason},
    units::format_quantity,
};
use pintle_kube::{Cluster, InformerHandle, InformerSpec, resource_of};
use pintle_runtime::rollout::{Origin, ResolvedVersion};
use pintle_wasm::{MAX_COMPONENT_BYTES, Wasm};

use super::{
    credentials::{self, Login},
    files::{self, TooLarge, blocking},
    oci::Repository,
    places::Places,
};
use crate::{accounts::Account, plugin::loader::Release};

const NO_CONFIG_MAP: &str = "there is no such ConfigMap";

/// Fetches for one spec of one controller, with the rights of its account.
pub struct Fetcher {
    pub places: Arc<Places>,
    origin: Origin,
    pub(super) account: Option<Arc<Account>>,
    /// A tenant's, on each component.
    size_cap: Option<usize>,
    /// The resource version of each ConfigMap, and its entry's digest then.
    last_read: HashMap<KeyRef, (String, Digest)>,
}

impl Fetcher {
    pub fn new(places: Arc<Places>, controller: &ControllerId, origin: Origin, spec: &Spec) -> Self {
        let account = places.services.account_of(controller, spec);
        let cap = places.services.caps_of(controller).map(|caps| caps.component_size as usize);
        let size_cap = cap.filter(|cap| *cap < MAX_COMPONENT_BYTES);
        Self { places, origin, account, size_cap, last_read: HashMap::new() }
    }

    /// What `source` holds now. For an artifact this asks the registry, but pulls no component.
    pub async fn digest(&mut self, source: &Source) -> Result<Digest, Problem> {
        match source {
            Source::File(path) => self.file(path).await.map(|wasm| wasm.digest),
            Source::ConfigMap(entry) => self.config_map_digest(entry).await,
            Source::Oci(artifact) => {
                self.repository(artifact).await?.component_digest().await.map_err(|it| self.unpulled(it))
            }
        }
        .map_err(|problem| about(source, problem))
    }

    /// Exactly this version's bytes. `stored` are the controller's own in the store, which holds others' too. All else
    /// comes from its sources, so that naming a digest gives no code that they do not.
    pub async fn release(&self, version: &ResolvedVersion, stored: &[Digest]) -> Result<Release, Problem> {
        let mut components = Vec::new();
        for (source, digest) in version.components() {
            let component = self.component(source, digest, stored.contains(&digest)).await;
            let component = component.and_then(|wasm| self.within_cap(wasm));
            components.push(component.map_err(|problem| about(source, problem))?);
        }
        let reconciler = components.remove(0);
        let mut rest = components.into_iter();
        let predicates = version.spec.predicates.iter().map(|it| it.source.as_ref().and_then(|_| rest.next()));
        Ok(Release { spec: version.spec.clone(), reconciler, predicates: predicates.collect() })
    }

    async fn component(&self, source: &Source, digest: Digest, is_stored: bool) -> Result<Wasm, Problem> {
        if is_stored && let Some(wasm) = self.places.store.component(digest).await {
            return Ok(wasm);
        }
        let wasm = match source {
            Source::File(path) => self.file(path).await?,
            Source::ConfigMap(entry) => self.config_map(entry).await?.1,
            Source::Oci(artifact) => {
                self.repository(artifact).await?.pull(digest).await.map_err(|it| self.unpulled(it))?
            }
        };
        match wasm.digest == digest {
            true => Ok(wasm),
            false => Err(failed(format_args!("its digest is {}, not {digest}", wasm.digest))),
        }
    }

    fn within_cap(&self, wasm: Wasm) -> Result<Wasm, Problem> {
        match self.size_cap.filter(|cap| wasm.bytes.len() > *cap) {
            Some(cap) => Err(over_cap(cap)),
            None => Ok(wasm),
        }
    }

    fn unpulled(&self, error: anyhow::Error) -> Problem {
        self.size_cap.filter(|_| error.is::<TooLarge>()).map_or_else(|| failed(&error), over_cap)
    }

    fn home(&self) -> &Cluster {
        self.account.as_ref().map_or(&self.places.services.home, |account| &account.cluster)
    }

    async fn file(&self, path: &Path) -> Result<Wasm, Problem> {
        let path = self.places.locate(&self.origin, path)?;
        blocking(move || {
            // Opening a pipe could block for ever.
            if !path.metadata().map_err(failed)?.is_file() {
                return Err(failed("it is not a regular file"));
            }
            Ok(Wasm::new(files::read(&path, MAX_COMPONENT_BYTES).map_err(failed)?.into()))
        })
        .await
    }

    /// An informer of that one ConfigMap, so that RBAC can name it. It holds no component.
    pub fn watch_config_map(&self, entry: &KeyRef) -> InformerHandle {
        let query = Query::one(&entry.namespace, &entry.name);
        self.home().informer(InformerSpec {
            resource: resource_of::<ConfigMap>(),
            query,
            projection: Projection::METADATA,
        })
    }

    /// Reads the ConfigMap only if it has changed.
    async fn config_map_digest(&mut self, entry: &KeyRef) -> Result<Digest, Problem> {
        self.require_follow(entry).await?;
        let informer = self.watch_config_map(entry);
        informer.settle(self.places.services.timers.request_timeout).await;
        let cached = informer.get(&entry.namespace, &entry.name).map_err(|error| match informer.trouble() {
            Some(lasting) if lasting.reason != pintle_core::reason::NOT_SYNCED => refused(lasting),
            _ => Problem::new(reason::LOADING, error.message),
        })?;
        let cached = cached.ok_or_else(|| failed(NO_CONFIG_MAP))?;
        if let Some((_, digest)) = self.last_read.get(entry).filter(|(version, _)| version == cached.resource_version())
        {
            return Ok(*digest);
        }
        let (version, wasm) = self.config_map(entry).await?;
        self.last_read.insert(entry.clone(), (version, wasm.digest));
        Ok(wasm.digest)
    }

    /// With its resource version. It is a list, since a watch needs that right anyway.
    async fn config_map(&self, entry: &KeyRef) -> Result<(String, Wasm), Problem> {
        self.require_follow(entry).await?;
        let query = Query::one(&entry.namespace, &entry.name);
        let client = self.home().client().closing_connections();
        let listed = client.list(&resource_of::<ConfigMap>(), &query, Projection::default()).await;
        let mut listed = listed.map_err(|error| match error.is_transient() {
            true => Problem::new(reason::LOADING, error.message),
            false => refused(error),
        })?;
        let object = listed.pop().ok_or_else(|| failed(NO_CONFIG_MAP))?;
        let config_map: ConfigMap = object.decode().map_err(failed)?;
        let bytes = config_map.binary_data.and_then(|mut data| data.remove(&entry.key));
        let bytes = bytes.ok_or_else(|| failed("its binaryData has no such key"))?;
        Ok((object.resource_version().into(), Wasm::new(bytes.0.into())))
    }

    async fn require_follow(&self, entry: &KeyRef) -> Result<(), Problem> {
        let Some(account) = &self.account else { return Ok(()) };
        Ok(account.require_follow(&resource_of::<ConfigMap>(), &entry.namespace, &entry.name).await?)
    }

    async fn repository(&self, artifact: &Artifact) -> Result<Repository, Problem> {
        let reference = artifact.reference.parse().map_err(failed)?;
        let login = match &artifact.pull_secret {
            None => Login::Anonymous,
            Some(secret) => self
                .login(secret, &reference)
                .await
                .map_err(|problem| about(format_args!("pull secret {}/{}", secret.namespace, secret.name), problem))?,
        };
        let mut repository = self.places.registries.open(reference, login).await.map_err(failed)?;
        repository.max_bytes = self.size_cap.unwrap_or(repository.max_bytes);
        Ok(repository)
    }

    /// Read for each pull, so that no Secret stays in memory and a rotated one is used at once.
    async fn login(&self, secret: &ObjectRef, reference: &oci_client::Reference) -> Result<Login, Problem> {
        if let Some(account) = &self.account {
            account.require_exists().await?;
        }
        let resource = resource_of::<Secret>();
        let target = Target::of(&resource, &secret.namespace, &secret.name);
        let object = self.home().client().get(&resource, &target, Projection::default()).await;
        let object = object.map_err(|error| match self.account.is_some() && error.is_forbidden() {
            true => Problem::new(reason::ACCOUNT_FORBIDDEN, error.message),
            false => refused(error),
        });
        let object = object?.ok_or_else(|| failed("there is no such Secret"))?;
        let data = object.decode::<Secret>().ok().and_then(|secret| secret.data).unwrap_or_default();
        credentials::secret_login(&data, reference).map_err(failed)
    }
}

/// The alternate form, so that an `anyhow::Error` gives its causes too.
fn failed(cause: impl Display) -> Problem {
    Problem::new(reason::FETCH_FAILED, format_args!("{cause:#}"))
}

fn refused(error: ApiError) -> Problem {
    match error.is_forbidden() {
        true => Problem::host_forbidden(&error),
        false if error.reason == pintle_core::reason::LIMIT_EXCEEDED => Problem::new(reason::OVER_QUOTA, error.message),
        false => failed(error.message),
    }
}

fn over_cap(cap: usize) -> Problem {
    let cap = format_quantity(cap as u64);
    Problem::new(reason::OVER_QUOTA, format_args!("it is larger than the namespace's cap on componentSize, {cap}"))
}

fn about(subject: impl Display, problem: Problem) -> Problem {
    Problem::new(problem.reason, format_args!("{subject}: {problem}"))
}
