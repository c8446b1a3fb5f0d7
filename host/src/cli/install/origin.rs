//! The package to install, and where the host will find it.

use std::path::Path;

use anyhow::{Context, ensure};
use pintle_registry::{Evidence, Reference, Registries, Repository, reference_in};
use serde_json::Value;

use crate::{
    cli::{progress, pull::evidence_of, push},
    package::{Package, sources_in},
    workbench::{crds::CrdFile, stand_in},
};

pub struct PackageOrigin {
    pub package: Package,
    /// With its digest.
    pub reference: String,
    /// The package's, with a digest on each other artifact that it names.
    pub spec: Value,
    place: Place,
}

enum Place {
    Registry(Box<Repository>),
    /// With where it is yet to be pushed.
    Disk(Reference),
}

impl PackageOrigin {
    pub async fn open(given: &str, registry: Option<&str>, registries: &Registries) -> anyhow::Result<Self> {
        let unreadable = || format!("cannot install {given}");
        let (mut package, tagged, place) = match reference_in(given) {
            Some(reference) => {
                let repository = registries.open_for_user(reference, None).await?;
                let package = progress::during("Pulling the package", Package::pull(&repository)).await;
                (package.with_context(unreadable)?, given.to_owned(), Place::Registry(repository.into()))
            }
            None => {
                let package = Package::read(Path::new(given)).with_context(unreadable)?;
                let registry = registry.context("the host pulls plugins from a registry: name one with --registry")?;
                // A tag of its own, or a registry could collect the version that a rollback needs.
                let (name, tag) = (&package.manifest.id.name, &package.artifact.manifest.digest.hex()[..12]);
                let tagged = format!("{}/{name}:{tag}", registry.trim_end_matches('/'));
                let reference = reference_in(&tagged)
                    .context("--registry must be HOST[:PORT][/PATH], such as registry.example.com/team")?;
                (package, tagged, Place::Disk(reference))
            }
        };
        ensure!(
            package.spec["reconciler"]["file"] != stand_in::FILE,
            "{given} is a predicate, whose reconciler is only a stand-in. To put it in front of an installed plugin, \
             `pintle push` its .wasm, and add it to spec.predicates with `kubectl edit controller NAME`"
        );
        package.crds.iter_mut().for_each(CrdFile::keep_from_pruning);
        let mut spec = package.spec.clone();
        for source in sources_in(&mut spec) {
            if let Some(tagged) = source["oci"].as_str().filter(|reference| !reference.contains('@')) {
                let manifest = async { registries.open_for_user(tagged.parse()?, None).await?.manifest().await };
                source["oci"] =
                    format!("{tagged}@{}", manifest.await.with_context(|| tagged.to_owned())?.digest).into();
            }
        }
        let reference =
            format!("{}@{}", tagged.split('@').next().unwrap_or_default(), package.artifact.manifest.digest);
        Ok(Self { package, reference, spec, place })
    }

    pub async fn publish(&self, registries: &Registries) -> anyhow::Result<()> {
        let Place::Disk(reference) = &self.place else { return Ok(()) };
        push::upload(registries, reference, None, &self.package.artifact).await
    }

    pub async fn evidence(&self) -> Option<Evidence> {
        let Place::Registry(repository) = &self.place else { return None };
        evidence_of(repository, &self.package.artifact.manifest).await
    }
}
