//! Gets a component's digest, or its bytes, from any kind of source.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use pintle_core::{
    ApiError, Backoff, Digest, Projection, Query, Timers,
    manifest::{Artifact, KeyRef, ObjectRef, Source},
    request::Target,
    status::{Problem, reason},
};
use pintle_kube::{Cluster, InformerHandle, InformerSpec, resource_of};
use pintle_runtime::rollout::{Origin, ResolvedVersion};
use pintle_wasm::{MAX_COMPONENT_BYTES, Wasm};

use super::{
    credentials::{self, Login},
    files::{self, blocking},
    last_good::LastGoodStore,
    oci::{Registries, Repository},
};
use crate::plugin::loader::Release;

pub struct Fetcher {
    home: Arc<Cluster>,
    plugin_dirs: Vec<PathBuf>,
    registries: Registries,
    store: LastGoodStore,
    timers: Timers,
}

impl Fetcher {
    /// Fails if the registries' certificate authorities cannot be read, so that this shows at the start.
    pub fn new(
        home: Arc<Cluster>,
        plugin_dirs: Vec<PathBuf>,
        registries: Registries,
        store: LastGoodStore,
        timers: Timers,
    ) -> anyhow::Result<Self> {
        registries.authorities()?;
        Ok(Self { home, plugin_dirs, registries, store, timers })
    }

    /// For trying a failed fetch again.
    pub fn backoff(&self) -> Backoff {
        Backoff { base: std::time::Duration::from_millis(500), cap: self.timers.retry_cap }
    }

    /// What `source` holds now. For an artifact this asks the registry, but pulls no component.
    pub async fn digest(&self, origin: &Origin, source: &Source) -> Result<Digest, Problem> {
        match source {
            Source::File(path) => self.file(origin, path).await.map(|wasm| wasm.digest),
            Source::ConfigMap(entry) => self.config_map(entry).await.map(|wasm| wasm.digest),
            Source::Oci(artifact) => self.repository(artifact).await?.component_digest().await.map_err(failed),
        }
        .map_err(|problem| about(source, problem))
    }

    /// Exactly this version's bytes: from the store, or else from its sources if they still have them.
    pub async fn release(&self, origin: &Origin, version: &ResolvedVersion) -> Result<Release, Problem> {
        let mut components = Vec::new();
        for (source, digest) in version.components() {
            components.push(self.component(origin, source, digest).await.map_err(|problem| about(source, problem))?);
        }
        let reconciler = components.remove(0);
        let mut rest = components.into_iter();
        let predicates = version.spec.predicates.iter().map(|it| it.source.as_ref().and_then(|_| rest.next()));
        Ok(Release { spec: version.spec.clone(), reconciler, predicates: predicates.collect() })
    }

    async fn component(&self, origin: &Origin, source: &Source, digest: Digest) -> Result<Wasm, Problem> {
        if let Some(wasm) = self.store.component(digest).await {
            return Ok(wasm);
        }
        let wasm = match source {
            Source::File(path) => self.file(origin, path).await?,
            Source::ConfigMap(entry) => self.config_map(entry).await?,
            Source::Oci(artifact) => self.repository(artifact).await?.pull(digest).await.map_err(failed)?,
        };
        match wasm.digest == digest {
            true => Ok(wasm),
            false => Err(failed(format_args!("its digest is {}, not {digest}", wasm.digest))),
        }
    }

    /// The directories in which a change may be a change to the component at `path`.
    pub fn dirs_of(&self, origin: &Origin, path: &Path) -> impl Iterator<Item = PathBuf> {
        let named = origin.file().map(|manifest| files::beside(manifest, path));
        let real = self.locate(origin, path).ok().and_then(|path| path.canonicalize().ok());
        named.into_iter().chain(real).filter_map(|path| Some(path.parent()?.into()))
    }

    fn locate(&self, origin: &Origin, path: &Path) -> Result<PathBuf, Problem> {
        let rule = "a Controller object cannot name a path outside the plugin directories";
        match origin {
            Origin::File(manifest) => Ok(files::beside(manifest, path)),
            Origin::Object { .. } => files::confined(&self.plugin_dirs, path)
                .map_err(failed)?
                .ok_or_else(|| Problem::new(reason::PATH_NOT_ALLOWED, rule)),
        }
    }

    async fn file(&self, origin: &Origin, path: &Path) -> Result<Wasm, Problem> {
        let path = self.locate(origin, path)?;
        blocking(move || {
            // Opening a pipe could block for ever.
            if !path.metadata().map_err(failed)?.is_file() {
                return Err(failed("it is not a regular file"));
            }
            Ok(Wasm::new(files::read(&path, MAX_COMPONENT_BYTES).map_err(failed)?.into()))
        })
        .await
    }

    /// An informer of that one ConfigMap, so that RBAC can name it.
    pub fn watch_config_map(&self, entry: &KeyRef) -> InformerHandle {
        let query = Query::one(&entry.namespace, &entry.name);
        self.home.informer(InformerSpec {
            resource: resource_of::<ConfigMap>(),
            query,
            projection: Projection::default(),
        })
    }

    async fn config_map(&self, entry: &KeyRef) -> Result<Wasm, Problem> {
        let informer = self.watch_config_map(entry);
        informer.settle(self.timers.request_timeout).await;
        let object = informer.get(&entry.namespace, &entry.name).map_err(|error| match informer.trouble() {
            Some(lasting) if lasting.reason != pintle_core::reason::NOT_SYNCED => refused(lasting),
            _ => Problem::new(reason::LOADING, error.message),
        })?;
        let object = object.ok_or_else(|| failed("there is no such ConfigMap"))?;
        let config_map: ConfigMap = object.decode().map_err(failed)?;
        let bytes = config_map.binary_data.and_then(|mut data| data.remove(&entry.key));
        Ok(Wasm::new(bytes.ok_or_else(|| failed("its binaryData has no such key"))?.0.into()))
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
        self.registries.open(reference, login).await.map_err(failed)
    }

    /// Read for each pull, so that no Secret stays in memory and a rotated one is used at once.
    async fn login(&self, secret: &ObjectRef, reference: &oci_client::Reference) -> Result<Login, Problem> {
        let resource = resource_of::<Secret>();
        let target = Target::of(&resource, &secret.namespace, &secret.name);
        let object = self.home.client().get(&resource, &target, Projection::default()).await;
        let object = object.map_err(refused)?.ok_or_else(|| failed("there is no such Secret"))?;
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
        true => Problem::new(reason::HOST_FORBIDDEN, format_args!("the host lacks RBAC: {}", error.message)),
        false => failed(error.message),
    }
}

fn about(subject: impl Display, problem: Problem) -> Problem {
    Problem::new(problem.reason, format_args!("{subject}: {problem}"))
}
