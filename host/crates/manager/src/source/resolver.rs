//! Follows which exact version one revision of a manifest stands for.
//!
//! Files and ConfigMaps are followed as they change. A tag is asked about once.

use std::{collections::HashMap, future::pending, sync::Arc, time::Instant};

use futures::{
    Stream, StreamExt,
    future::OptionFuture,
    stream::{self, FuturesUnordered},
};
use pintle_core::{
    Digest,
    manifest::{ArtifactRef, ComponentSource, Spec},
    status::Problem,
};
use pintle_kube::InformerHandle;
use pintle_runtime::rollout::{DesiredState, Digests, ManifestRevision, ResolvedVersion, wrong_artifact_backoff};
use tokio::sync::watch;

use super::fetch::Fetcher;

/// A reference, and a component's name in it.
type ArtifactKey = (String, Option<String>);

fn key_of(artifact: &ArtifactRef) -> ArtifactKey {
    (artifact.reference.clone(), artifact.component.clone())
}

pub struct Resolver {
    fetcher: Fetcher,
    revision: ManifestRevision,
    spec: Arc<Spec>,
    desired: watch::Receiver<DesiredState>,
    /// The digest of the component that each OCI source names.
    artifacts: HashMap<ArtifactKey, Digest>,
    /// The artifact that was last found to be of no use, and when it may be asked about again.
    wrong: Option<(ArtifactKey, Problem, Instant)>,
    wrong_answers: u32,
    /// Each ticks when a source may have changed.
    triggers: Vec<watch::Receiver<()>>,
    _informers: Vec<InformerHandle>,
    rights: Option<watch::Receiver<u64>>,
    last: Option<Result<ResolvedVersion, Problem>>,
    failures: u32,
}

impl Resolver {
    /// `known` are versions that have run, the least trusted first.
    pub fn new(
        fetcher: Fetcher,
        revision: ManifestRevision,
        spec: Arc<Spec>,
        desired: watch::Receiver<DesiredState>,
        scans: &watch::Receiver<()>,
        known: &[ResolvedVersion],
    ) -> Self {
        let (mut triggers, mut informers) = (Vec::new(), Vec::new());
        for source in spec.sources() {
            match source {
                ComponentSource::File(_) => triggers.push(scans.clone()),
                ComponentSource::ConfigMap(entry) => informers.push(fetcher.watch_config_map(entry)),
                ComponentSource::Oci(_) => {}
            }
        }
        triggers.extend(informers.iter().map(|informer| informer.changes()));

        let mut artifacts = HashMap::new();
        for version in known {
            let is_this_revision = version.generation == revision.generation && version.spec == spec;
            for (source, digest) in version.components() {
                if let ComponentSource::Oci(artifact) = source
                    && (is_this_revision || artifact.is_pinned())
                {
                    artifacts.insert(key_of(artifact), digest);
                }
            }
        }
        let rights = fetcher.account.as_ref().map(|account| account.changes());
        Self {
            fetcher,
            revision,
            spec,
            desired,
            artifacts,
            wrong: None,
            wrong_answers: 0,
            triggers,
            _informers: informers,
            rights,
            last: None,
            failures: 0,
        }
    }

    /// The first answer, and from then on the next that differs.
    pub fn into_stream(self) -> impl Stream<Item = Result<ResolvedVersion, Problem>> {
        stream::unfold(self, |mut resolver| async move { Some((resolver.next().await, resolver)) })
    }

    async fn next(&mut self) -> Result<ResolvedVersion, Problem> {
        loop {
            if self.last.is_some() {
                self.wait_for_trigger().await;
            }
            self.triggers.iter_mut().for_each(watch::Receiver::mark_unchanged);
            let answer = self.resolve().await;
            self.failures = if answer.is_ok() { 0 } else { self.failures.saturating_add(1) };
            if self.last.replace(answer.clone()).as_ref() != Some(&answer) {
                return answer;
            }
        }
    }

    async fn wait_for_trigger(&mut self) {
        let retry = self.failures.checked_sub(1).map(|earlier| self.fetcher.places.backoff().delay(earlier));
        let retry = async {
            match retry {
                Some(delay) => tokio::time::sleep(delay).await,
                None => pending().await,
            }
        };
        let mut triggers: FuturesUnordered<_> = self.triggers.iter_mut().map(watch::Receiver::changed).collect();
        tokio::select! {
            Some(Ok(())) = triggers.next() => {}
            Some(Ok(())) = OptionFuture::from(self.rights.as_mut().map(watch::Receiver::changed)) => {}
            Ok(()) = self.desired.changed() => {}
            () = retry => {}
        }
    }

    async fn resolve(&mut self) -> Result<ResolvedVersion, Problem> {
        self.adopt_agreed_digests();
        let mut digests = Vec::new();
        for source in self.spec.clone().sources() {
            digests.push(match source {
                ComponentSource::Oci(artifact) => self.artifact_digest(source, key_of(artifact)).await?,
                _ => self.fetcher.digest(source).await?,
            });
        }
        let digests = Digests { digest: digests.remove(0), predicate_digests: digests };
        Ok(ResolvedVersion { generation: self.revision.generation, digests, spec: self.spec.clone() })
    }

    async fn artifact_digest(&mut self, source: &ComponentSource, key: ArtifactKey) -> Result<Digest, Problem> {
        if let Some(digest) = self.artifacts.get(&key) {
            return Ok(*digest);
        }
        if let Some((_, problem, _)) = self.wrong.as_ref().filter(|(it, _, due)| *it == key && *due > Instant::now()) {
            return Err(problem.clone());
        }
        let answer = self.fetcher.digest(source).await;
        match &answer {
            Ok(digest) => drop(self.artifacts.insert(key, *digest)),
            Err(problem) => {
                if let Some(backoff) = wrong_artifact_backoff(problem, self.fetcher.places.backoff()) {
                    self.wrong = Some((key, problem.clone(), Instant::now() + backoff.delay(self.wrong_answers)));
                    self.wrong_answers = self.wrong_answers.saturating_add(1);
                }
            }
        }
        answer
    }

    /// What the object's status says of a tag overrides what this host resolved, so that replicas agree.
    fn adopt_agreed_digests(&mut self) {
        let desired = self.desired.borrow_and_update();
        let Some(agreed) = desired.agreed.as_ref().filter(|_| desired.revision == self.revision) else { return };
        for (source, digest) in self.spec.sources().zip(agreed.iter()) {
            if let ComponentSource::Oci(artifact) = source
                && !artifact.is_pinned()
            {
                self.artifacts.insert(key_of(artifact), digest);
            }
        }
    }
}
