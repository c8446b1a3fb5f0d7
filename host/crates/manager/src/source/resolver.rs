//! Follows which exact version one revision of a manifest stands for.
//!
//! Files and ConfigMaps are followed as they change. A tag is asked about once.

use std::{collections::HashMap, future::pending, sync::Arc};

use futures::{StreamExt, stream::FuturesUnordered};
use pintle_core::{
    Digest,
    manifest::{Source, Spec},
    status::Problem,
};
use pintle_kube::InformerHandle;
use tokio::sync::watch;

use super::{
    fetch::Fetcher,
    wanted::{Digests, Revision, Version, Wanted},
};

pub struct Resolver<'a> {
    fetcher: &'a Fetcher,
    revision: &'a Revision,
    spec: &'a Arc<Spec>,
    wanted: watch::Receiver<Wanted>,
    /// The digest of the component that each OCI reference names.
    artifacts: HashMap<String, Digest>,
    /// Each ticks when a source may have changed.
    prompts: Vec<watch::Receiver<()>>,
    _informers: Vec<InformerHandle>,
    last: Option<Result<Version, Problem>>,
    failures: u32,
}

impl<'a> Resolver<'a> {
    /// `earlier` are versions that have run, the least trusted first.
    pub fn new(
        fetcher: &'a Fetcher,
        revision: &'a Revision,
        spec: &'a Arc<Spec>,
        wanted: watch::Receiver<Wanted>,
        scans: &watch::Receiver<()>,
        earlier: &[Version],
    ) -> Self {
        let (mut prompts, mut informers) = (Vec::new(), Vec::new());
        for source in spec.sources() {
            match source {
                Source::File(_) => prompts.push(scans.clone()),
                Source::ConfigMap(entry) => informers.push(fetcher.watch_config_map(entry)),
                Source::Oci(_) => {}
            }
        }
        prompts.extend(informers.iter().map(|informer| informer.changes()));

        let mut artifacts = HashMap::new();
        for version in earlier {
            let is_this_revision = version.generation == revision.generation && version.spec == *spec;
            for (source, digest) in version.components() {
                if let Source::Oci(artifact) = source
                    && (is_this_revision || artifact.is_pinned())
                {
                    artifacts.insert(artifact.reference.clone(), digest);
                }
            }
        }
        Self { fetcher, revision, spec, wanted, artifacts, prompts, _informers: informers, last: None, failures: 0 }
    }

    /// The first answer, and from then on the next that differs.
    pub async fn next(&mut self) -> Result<Version, Problem> {
        loop {
            if self.last.is_some() {
                self.prompted().await;
            }
            self.prompts.iter_mut().for_each(watch::Receiver::mark_unchanged);
            let answer = self.resolve().await;
            self.failures = if answer.is_ok() { 0 } else { self.failures.saturating_add(1) };
            if self.last.replace(answer.clone()).as_ref() != Some(&answer) {
                return answer;
            }
        }
    }

    async fn prompted(&mut self) {
        let retry = self.failures.checked_sub(1).map(|earlier| self.fetcher.backoff().delay(earlier));
        let retry = async {
            match retry {
                Some(delay) => tokio::time::sleep(delay).await,
                None => pending().await,
            }
        };
        let mut prompts: FuturesUnordered<_> = self.prompts.iter_mut().map(watch::Receiver::changed).collect();
        tokio::select! {
            Some(Ok(())) = prompts.next() => {}
            Ok(()) = self.wanted.changed() => {}
            () = retry => {}
        }
    }

    async fn resolve(&mut self) -> Result<Version, Problem> {
        self.adopt_agreed_digests();
        let mut digests = Vec::new();
        for source in self.spec.sources() {
            let reference = if let Source::Oci(artifact) = source { Some(&artifact.reference) } else { None };
            let digest = match reference.and_then(|reference| self.artifacts.get(reference)) {
                Some(digest) => *digest,
                None => self.fetcher.digest(&self.revision.origin, source).await?,
            };
            self.artifacts.extend(reference.map(|reference| (reference.clone(), digest)));
            digests.push(digest);
        }
        let digests = Digests { digest: digests.remove(0), predicate_digests: digests };
        Ok(Version { generation: self.revision.generation, digests, spec: self.spec.clone() })
    }

    /// What the object's status says of a tag beats what this host found, so that replicas agree.
    fn adopt_agreed_digests(&mut self) {
        let wanted = self.wanted.borrow_and_update();
        let Some(agreed) = wanted.agreed.as_ref().filter(|_| wanted.revision == *self.revision) else { return };
        for (source, digest) in self.spec.sources().zip(agreed.iter()) {
            if let Source::Oci(artifact) = source
                && !artifact.is_pinned()
            {
                self.artifacts.insert(artifact.reference.clone(), digest);
            }
        }
    }
}
