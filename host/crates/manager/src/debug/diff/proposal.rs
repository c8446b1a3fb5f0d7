//! From what a client sent to a release that has no right which the running version lacks.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use pintle_core::{
    AllowedHosts, Digest, Grant,
    description::MAX_NEEDED_ACCESSES,
    manifest::{ClusterSource, ComponentSource, Spec},
    units,
};
use pintle_registry::{Evidence, TrustPolicy};
use pintle_wasm::Wasm;

use super::report::{Gap, gap};
use crate::plugin::{Plugin, Version, loader::Release};

/// The sources in its spec are only names here: the host fetches none of them.
pub struct Proposal {
    /// None: the running version's, with the one component in the place of its like.
    pub spec: Option<Spec>,
    /// One for each of the spec's sources. None: what the running version has from that source.
    pub components: Vec<Option<Wasm>>,
    /// For those that come from a registry.
    pub evidence: Vec<Evidence>,
    /// Tells which predicate a lone component replaces.
    pub file_name: String,
    pub show_secrets: bool,
}

impl Proposal {
    pub(super) async fn into_release(self, live: &Plugin, running: &Version) -> anyhow::Result<Release> {
        if let Some(policy) = &live.services.setup.trust_policy {
            self.check_signatures(policy)?;
        }
        let current = release_of(running);
        let Some(spec) = self.spec else {
            let [Some(wasm)] = &self.components[..] else { bail!("a candidate without a manifest is one component") };
            let code = live.services.sandbox.load(wasm).await.context("the candidate cannot be loaded")?;
            return match code.is_predicate() && !code.is_controller() {
                true => with_predicate(current, wasm, &self.file_name),
                false => Ok(Release { reconciler: wasm.clone(), ..current }),
            };
        };
        spec.validate()?;
        ensure!(spec.sources().count() == self.components.len(), "the components do not match the manifest");
        let held =
            || current.spec.sources().zip([&current.reconciler].into_iter().chain(current.predicates.iter().flatten()));
        let find = |(source, sent): (&ComponentSource, Option<Wasm>)| {
            let found = sent.or_else(|| held().find(|(known, _)| *known == source).map(|(_, wasm)| wasm.clone()));
            found.with_context(|| format!("the running version has nothing from {source}: name a file or an artifact"))
        };
        let mut components = spec.sources().zip(self.components).map(find).collect::<Result<Vec<_>, _>>()?.into_iter();
        let reconciler = components.next().context("the manifest has no reconciler")?;
        let predicates = spec.predicates.iter().map(|it| it.source.as_ref().and_then(|_| components.next())).collect();
        Ok(Release { spec: Arc::new(spec), reconciler, predicates, signatures: Vec::new() })
    }

    /// A candidate reads all that the controller may, so it is held to the same policy.
    fn check_signatures(&self, policy: &TrustPolicy) -> anyhow::Result<()> {
        for Wasm { digest, .. } in self.components.iter().flatten() {
            let verdicts = self.evidence.iter().filter(|it| it.holds(*digest)).map(|it| policy.signer_of(*digest, it));
            let verdict = verdicts.max_by_key(Result::is_ok).context("it has no signature; push it, and sign that");
            verdict
                .and_then(|it| Ok(it?))
                .with_context(|| format!("the trust policy refuses the candidate {digest}"))?;
        }
        Ok(())
    }
}

/// The release of a version that is loaded. The sandbox finds its code by digest, and needs no bytes.
pub(super) fn release_of(version: &Version) -> Release {
    let loaded = |digest: Digest| Wasm { digest, bytes: Bytes::new() };
    Release {
        spec: version.spec.clone(),
        reconciler: loaded(version.digest()),
        predicates: version.predicate_digests.iter().map(|digest| digest.map(loaded)).collect(),
        signatures: Vec::new(),
    }
}

fn with_predicate(mut release: Release, wasm: &Wasm, file_name: &str) -> anyhow::Result<Release> {
    let is_only_one = release.predicates.iter().flatten().count() == 1;
    let slots = release.spec.predicates.iter().zip(&mut release.predicates);
    let mut replaced = false;
    for (_, slot) in slots.filter(|(spec, slot)| slot.is_some() && (is_only_one || spec.name() == file_name)) {
        (*slot, replaced) = (Some(wasm.clone()), true);
    }
    ensure!(
        replaced,
        "the candidate is a predicate, and the controller has none named {file_name}: give a manifest that has it, such as an edited `kubectl get controller NAME -o yaml`"
    );
    Ok(release)
}

/// Takes from a release what the running version does not have, and tells what that was. Grants
/// stay, since the confined plugin checks both sets on each use.
pub(super) fn confine(release: &mut Release, live: &Plugin, running: &Version) -> anyhow::Result<Vec<Gap>> {
    let (spec, ours) = (Arc::make_mut(&mut release.spec), &running.spec);
    let accesses = spec.grants.0.iter().map(Grant::access_count).fold(0, usize::saturating_add);
    ensure!(accesses <= MAX_NEEDED_ACCESSES, "the grants come to more than {MAX_NEEDED_ACCESSES} combinations");
    let wider = spec.grants.0.iter().filter_map(|rule| {
        let lacked = rule.accesses().into_iter().find(|access| !live.permissions.allows(&running.spec, access))?;
        Some(format!("the grant {lacked}"))
    });
    let mut withheld: Vec<_> = wider.collect();

    spec.secrets.retain(|name, entry| {
        let is_shared = running.secret(name, &live.permissions).is_ok_and(|secret| *secret.entry == *entry);
        withheld.extend((!is_shared).then(|| format!("the secret {name}")));
        is_shared
    });
    spec.clusters.retain(|name, source| {
        // The client's path to a kubeconfig means nothing here, and is never opened.
        let shared = ours.clusters.get(name).filter(|known| match (*known, &*source) {
            (ClusterSource::Kubeconfig(known), ClusterSource::Kubeconfig(path)) => {
                known.file_name() == path.file_name()
            }
            (known, source) => known == source,
        });
        match shared {
            Some(known) => *source = known.clone(),
            None => withheld.push(format!("the cluster {name}")),
        }
        shared.is_some()
    });
    if spec.service_account != ours.service_account {
        withheld
            .push(spec.service_account.as_ref().map_or("the host's identity".into(), |it| format!("the account {it}")));
        spec.service_account = ours.service_account.clone();
    }
    if spec.limits.memory > ours.limits.memory {
        withheld.push(format!("more memory than {}", units::format_quantity(ours.limits.memory)));
        spec.limits.memory = ours.limits.memory;
    }
    spec.allowed_hosts = AllowedHosts::default();

    let as_gap = |what| {
        Gap::new(
            gap::WITHHELD,
            format_args!("the candidate lacks {what} in this run, because the running version lacks it"),
        )
    };
    Ok(withheld.into_iter().map(as_gap).collect())
}
