//! Gets a component's digest, or its bytes, from any kind of source. Under a trust policy it gives only bytes that the
//! policy admits, and a rollout has no other way to any.

use std::{
    collections::HashMap,
    fmt::Display,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use pintle_core::{
    ApiError, ControllerId, Digest, Projection, Query,
    manifest::{ArtifactRef, ComponentSource, KeyRef, ObjectRef, Spec},
    request::Target,
    status::{AcceptedSignature, Problem, reason},
    units::{TooLarge, format_quantity},
};
use pintle_kube::{Cluster, InformerHandle, InformerSpec, resource_of};
use pintle_registry::{Evidence, Login, Reference, Repository, TrustPolicy, Untrusted, WrongArtifact, secret_login};
use pintle_runtime::rollout::{Origin, ResolvedVersion};
use pintle_wasm::{MAX_COMPONENT_BYTES, Wasm};

use super::{
    files::{self, FileStamp, blocking},
    last_good::Contents,
    places::Places,
    provenance::{Provenance, SourcedComponent},
};
use crate::{accounts::Account, plugin::loader::Release};

const NO_CONFIG_MAP: &str = "there is no such ConfigMap";

/// A version's components, to load and to store.
pub struct Fetched {
    pub release: Release,
    pub contents: Contents,
}

/// Why the trust policy admits a component.
type Admitted = (Provenance, Option<AcceptedSignature>);

/// Fetches for one spec of one controller, with the rights of its account.
pub struct Fetcher {
    pub places: Arc<Places>,
    origin: Origin,
    pub(super) account: Option<Arc<Account>>,
    /// A tenant's, on each component.
    size_cap: Option<usize>,
    /// The resource version of each ConfigMap, and its entry's digest then.
    last_read: HashMap<KeyRef, (String, Digest)>,
    /// Likewise for each file.
    last_hashed: HashMap<PathBuf, (FileStamp, Digest)>,
}

impl Fetcher {
    pub fn new(places: Arc<Places>, controller: &ControllerId, origin: Origin, spec: &Spec) -> Self {
        let account = places.services.account_of(controller, spec);
        let cap = places.services.caps_of(controller).map(|caps| caps.component_size as usize);
        let size_cap = cap.filter(|cap| *cap < MAX_COMPONENT_BYTES);
        Self { places, origin, account, size_cap, last_read: HashMap::new(), last_hashed: HashMap::new() }
    }

    /// What `source` holds now. For an artifact this asks the registry, but pulls no component.
    pub async fn digest(&mut self, source: &ComponentSource) -> Result<Digest, Problem> {
        let digest = async {
            match source {
                ComponentSource::File(path) => self.file_digest(path).await,
                ComponentSource::ConfigMap(_) if self.policy().is_some() => Err(no_signature_in_config_map()),
                ComponentSource::ConfigMap(entry) => self.config_map_digest(entry).await,
                ComponentSource::Oci(artifact) => {
                    let repository = self.repository(artifact).await?;
                    self.component_digest(&repository, artifact).await.map_err(|error| self.unpulled(error))
                }
            }
        };
        digest.await.map_err(|problem| about(source, problem))
    }

    async fn file_digest(&mut self, named: &Path) -> Result<Digest, Problem> {
        let (path, now) = (self.places.locate(&self.origin, named)?, SystemTime::now());
        let (stamp, path) = blocking(move || (FileStamp::of(&path, now), path)).await;
        if let Some((_, digest)) = self.last_hashed.get(named).filter(|(then, _)| Some(*then) == stamp) {
            return Ok(*digest);
        }
        let digest = with_file(path, |path| files::hash(path, MAX_COMPONENT_BYTES)).await?;
        self.last_hashed.extend(stamp.map(|stamp| (named.into(), (stamp, digest))));
        Ok(digest)
    }

    /// Exactly this version's bytes. `stored` are the controller's own in the store, which holds others' too. All else
    /// comes from its sources, so that naming a digest gives no code that they do not.
    ///
    /// `leads` are what the object's status says was signed. They lead to an artifact whose tag has moved on.
    pub async fn release(
        &self,
        version: &ResolvedVersion,
        stored: &[Digest],
        leads: &[AcceptedSignature],
    ) -> Result<Fetched, Problem> {
        let (mut contents, mut signatures) = (Contents::default(), Vec::new());
        for (source, digest) in version.components() {
            let (subject, is_stored) = (SourcedComponent::new(digest, &self.origin, source), stored.contains(&digest));
            let fetch = async {
                let stored = if is_stored { self.places.store.component(digest).await } else { None };
                let (wasm, admitted) = match self.policy() {
                    None => (self.component(source, digest, stored).await?, None),
                    Some(policy) => {
                        let (wasm, admitted) = self.admit(policy, source, subject, stored, leads).await?;
                        (wasm, Some(admitted))
                    }
                };
                Ok((self.within_cap(wasm)?, admitted))
            };
            let (wasm, admitted) = fetch.await.map_err(|problem| about(source, problem))?;
            contents.components.push(wasm);
            if let Some((provenance, signature)) = admitted {
                contents.provenances.push((subject, provenance));
                signatures.extend(signature);
            }
        }
        let (spec, reconciler) = (version.spec.clone(), contents.components[0].clone());
        let mut rest = contents.components[1..].iter().cloned();
        let predicates = spec.predicates.iter().map(|it| it.source.as_ref().and_then(|_| rest.next())).collect();
        Ok(Fetched { release: Release { spec, reconciler, predicates, signatures }, contents })
    }

    fn policy(&self) -> Option<&TrustPolicy> {
        self.places.services.setup.trust_policy.as_ref()
    }

    /// A stored copy is judged again by today's policy. If that refuses it, the source may have more to show by now.
    async fn admit(
        &self,
        policy: &TrustPolicy,
        source: &ComponentSource,
        subject: SourcedComponent,
        stored: Option<Wasm>,
        leads: &[AcceptedSignature],
    ) -> Result<(Wasm, Admitted), Problem> {
        let digest = subject.component;
        let judge = |provenance: Provenance| provenance.judge(digest, policy).map(|signature| (provenance, signature));
        if let Some(wasm) = &stored
            && let Some(Ok(admitted)) = self.places.store.provenance(subject).await.map(judge)
        {
            return Ok((wasm.clone(), admitted));
        }
        match source {
            ComponentSource::ConfigMap(_) => Err(no_signature_in_config_map()),
            ComponentSource::File(path) => {
                let real = self.places.locate(&self.origin, path)?.canonicalize().map_err(failed)?;
                let admitted = judge(Provenance::File(real.clone())).map_err(untrusted)?;
                Ok((exactly(digest, read(real).await?)?, admitted))
            }
            ComponentSource::Oci(artifact) => {
                let repository = self.repository(artifact).await?;
                let is_enough = |evidence: &Evidence| policy.signer_of(digest, evidence).is_ok();
                let admit = async |manifest| {
                    let evidence = Evidence::gather(&repository, &manifest, is_enough).await?;
                    Ok(judge(Provenance::Artifact(evidence))?)
                };
                let mut admitted = async { admit(repository.manifest().await?).await }.await;
                let lead = leads.iter().find(|lead| lead.component == digest && !artifact.is_pinned());
                if let Some(lead) = lead.filter(|_| admitted.is_err())
                    && let Ok(Some(earlier)) = repository.find_manifest(&lead.artifact.to_string()).await
                {
                    admitted = admit(earlier).await;
                }
                let admitted = admitted.map_err(|error| self.unpulled(error))?;
                Ok((self.component(source, digest, stored).await?, admitted))
            }
        }
    }

    async fn component(&self, source: &ComponentSource, digest: Digest, stored: Option<Wasm>) -> Result<Wasm, Problem> {
        match (stored, source) {
            (Some(wasm), _) => Ok(wasm),
            (None, ComponentSource::File(path)) => {
                exactly(digest, read(self.places.locate(&self.origin, path)?).await?)
            }
            (None, ComponentSource::ConfigMap(entry)) => exactly(digest, self.config_map(entry).await?.1),
            (None, ComponentSource::Oci(artifact)) => {
                let pulled = self.repository(artifact).await?.blob(digest, self.max_bytes()).await;
                Ok(Wasm { digest, bytes: pulled.map_err(|error| self.unpulled(error))? })
            }
        }
    }

    async fn component_digest(&self, repository: &Repository, artifact: &ArtifactRef) -> anyhow::Result<Digest> {
        let manifest = repository.manifest().await?;
        let layer = manifest.component(artifact.component.as_deref())?;
        anyhow::ensure!(layer.size <= self.max_bytes() as u64, TooLarge(self.max_bytes()));
        Ok(layer.digest)
    }

    fn max_bytes(&self) -> usize {
        self.size_cap.unwrap_or(MAX_COMPONENT_BYTES)
    }

    fn within_cap(&self, wasm: Wasm) -> Result<Wasm, Problem> {
        match self.size_cap.filter(|cap| wasm.bytes.len() > *cap) {
            Some(cap) => Err(over_cap(cap)),
            None => Ok(wasm),
        }
    }

    fn unpulled(&self, error: anyhow::Error) -> Problem {
        let reason = match self.size_cap {
            Some(cap) if error.is::<TooLarge>() => return over_cap(cap),
            _ if error.is::<TooLarge>() || error.is::<WrongArtifact>() => reason::INVALID_ARTIFACT,
            _ if error.is::<Untrusted>() => reason::UNTRUSTED,
            _ => reason::FETCH_FAILED,
        };
        Problem { reason, ..failed(error) }
    }

    fn home(&self) -> &Cluster {
        self.account.as_ref().map_or(&self.places.services.home, |account| &account.cluster)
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

    async fn repository(&self, artifact: &ArtifactRef) -> Result<Repository, Problem> {
        let reference = artifact.reference.parse().map_err(failed)?;
        self.policy().map_or(Ok(()), |policy| policy.check_repository(&reference)).map_err(untrusted)?;
        let login = match &artifact.pull_secret {
            None => Login::Anonymous,
            Some(secret) => self
                .login(secret, &reference)
                .await
                .map_err(|problem| about(format_args!("pull secret {}/{}", secret.namespace, secret.name), problem))?,
        };
        self.places.registries.open(reference, login).await.map_err(failed)
    }

    /// Read for each pull, so that no Secret stays in memory and a rotated one is used at once.
    async fn login(&self, secret: &ObjectRef, reference: &Reference) -> Result<Login, Problem> {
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
        secret_login(|key| Some(&data.get(key)?.0), reference).map_err(failed)
    }
}

async fn read(path: PathBuf) -> Result<Wasm, Problem> {
    with_file(path, |path| Ok(Wasm::new(files::read(path, MAX_COMPONENT_BYTES)?.into()))).await
}

async fn with_file<T: Send + 'static>(path: PathBuf, read: fn(&Path) -> io::Result<T>) -> Result<T, Problem> {
    blocking(move || {
        // Opening a pipe could block for ever.
        if !path.metadata().map_err(failed)?.is_file() {
            return Err(failed("it is not a regular file"));
        }
        read(&path).map_err(failed)
    })
    .await
}

fn exactly(digest: Digest, wasm: Wasm) -> Result<Wasm, Problem> {
    match wasm.digest == digest {
        true => Ok(wasm),
        false => Err(failed(format_args!("its digest is {}, not {digest}", wasm.digest))),
    }
}

fn untrusted(refusal: Untrusted) -> Problem {
    Problem::new(reason::UNTRUSTED, refusal)
}

fn no_signature_in_config_map() -> Problem {
    Problem::new(reason::UNTRUSTED, "a ConfigMap has no signature, and the trust policy asks for one; use oci")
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
