//! An artifact as one file: a tar of an OCI image layout, which skopeo and oras read too.

use std::{
    collections::HashMap,
    io::{self, Read, Write},
};

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use pintle_core::{Digest, units::TooLarge};

use crate::{
    Artifact,
    manifest::{Descriptor, INDEX_TYPE, ManifestFields, OciManifest},
};

const INDEX: &str = "index.json";

impl Artifact {
    /// Nothing is unpacked, and a blob is known by its content. So the paths in the archive lead nowhere.
    pub fn from_archive(archive: impl Read, max_bytes: usize) -> anyhow::Result<Self> {
        let (mut index, mut blobs, mut total) = (None, HashMap::new(), 0u64);
        for entry in tar::Archive::new(archive).entries()? {
            let mut entry = entry.context("it is not a tar archive")?;
            total = total.saturating_add(entry.size());
            ensure!(total <= max_bytes as u64, TooLarge(max_bytes));
            let mut content = Vec::with_capacity(entry.size() as usize);
            entry.read_to_end(&mut content)?;
            match entry.path()?.ends_with(INDEX) {
                true => index = Some(OciManifest::parse(content.into())?),
                false => drop(blobs.insert(Digest::of(&content), Bytes::from(content))),
            }
        }
        let index = index.with_context(|| format!("it is not an OCI archive: it has no {INDEX}"))?;
        let [only] = &index.fields.manifests[..] else {
            bail!("it holds {} artifacts, not one", index.fields.manifests.len());
        };
        let blob = |it: &Descriptor| {
            let found = blobs.get(&it.digest).filter(|blob| blob.len() as u64 == it.size);
            found.cloned().with_context(|| format!("it lacks {}, of {} bytes", it.digest, it.size))
        };
        let manifest = OciManifest::parse(blob(only)?)?;
        ensure!(manifest.fields.manifests.is_empty(), "it holds an index of images, not one artifact");
        let named = manifest.layers().iter().chain(&manifest.fields.config);
        Ok(Self { blobs: named.map(|it| Ok((it.digest, blob(it)?))).collect::<anyhow::Result<_>>()?, manifest })
    }

    pub fn write_archive(&self, file: impl Write) -> io::Result<()> {
        let OciManifest { digest, bytes, fields } = &self.manifest;
        let manifests = vec![Descriptor::of(&fields.media_type, bytes)];
        let index = OciManifest::of(ManifestFields {
            schema_version: 2,
            media_type: INDEX_TYPE.into(),
            manifests,
            ..ManifestFields::default()
        });
        let blobs = self.blobs.iter().chain([(digest, bytes)]);
        let mut files: Vec<_> =
            blobs.map(|(digest, bytes)| (format!("blobs/sha256/{}", digest.hex()), &bytes[..])).collect();
        files.extend([(INDEX.into(), &index.bytes[..]), ("oci-layout".into(), br#"{"imageLayoutVersion":"1.0.0"}"#)]);
        files.sort();

        let mut archive = tar::Builder::new(file);
        for (path, content) in files {
            let mut header = tar::Header::new_ustar();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, path, content)?;
        }
        archive.into_inner()?.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_gives_the_artifact_back_unless_it_is_altered_or_too_large() {
        let artifact = Artifact::of_package([("a.txt", "text/plain", "first".into())]);
        let mut archive = Vec::new();
        artifact.write_archive(&mut archive).unwrap();
        let read = Artifact::from_archive(&archive[..], 4096).unwrap();
        assert_eq!((read.manifest.digest, read.blobs), (artifact.manifest.digest, artifact.blobs));

        let refusal = |archive: &[u8], limit| Artifact::from_archive(archive, limit).err().unwrap().to_string();
        assert_eq!(refusal(&archive, 100), "larger than the limit of 100");
        let altered = String::from_utf8(archive).unwrap().replace("first", "other");
        assert_eq!(refusal(altered.as_bytes(), 4096), format!("it lacks {}, of 5 bytes", Digest::of(b"first")));
    }
}
