//! The webhook server's certificates: making one, and serving with whichever is current.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use parking_lot::RwLock;
use pintle_runtime::hooks::keyring::Certificate;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::{ClientHello, ParsedCertificate, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

/// An API server's clock may be behind ours.
const BACKDATING: Duration = Duration::from_secs(24 * 3600);

/// It is its own authority, so there is no other key that could sign one. `now` counts from the Unix epoch.
pub fn self_signed(host: &str, now: Duration, lifetime: Duration) -> Result<Certificate, rcgen::Error> {
    let (mut params, key, epoch) =
        (CertificateParams::new([host.into()])?, KeyPair::generate()?, rcgen::date_time_ymd(1970, 1, 1));
    params.distinguished_name.push(DnType::CommonName, format!("pintle-{:016x}", fastrand::u64(..)));
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    (params.not_before, params.not_after) = (epoch + now.saturating_sub(BACKDATING), epoch + now + lifetime);
    let (chain, renew_at) = (params.self_signed(&key)?.pem(), Some((now + lifetime * 2 / 3).as_secs()));
    Ok(Certificate { authority: chain.clone(), chain, key: key.serialize_pem(), host: host.into(), renew_at })
}

/// Fails unless the key is the certificate's, and that is for its host.
pub fn parse(Certificate { chain, key, host, .. }: &Certificate) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .context("tls.crt is not PEM")?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok().context("tls.key holds no key in PEM")?;
    let leaf = ParsedCertificate::try_from(chain.first().context("tls.crt holds no certificate")?)?;
    rustls::client::verify_server_name(&leaf, &ServerName::try_from(host.as_str())?)?;
    Ok(Arc::new(CertifiedKey::from_der(chain, key, provider()?)?))
}

/// The process's own.
fn provider() -> anyhow::Result<&'static Arc<CryptoProvider>> {
    CryptoProvider::get_default().context("the process has no crypto provider")
}

pub fn acceptor(current: Arc<Current>) -> anyhow::Result<TlsAcceptor> {
    let builder = ServerConfig::builder_with_provider(provider()?.clone()).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_no_client_auth().with_cert_resolver(current)).into())
}

#[derive(Debug, Default)]
pub struct Current(RwLock<Option<Arc<CertifiedKey>>>);

impl Current {
    pub fn set(&self, key: Arc<CertifiedKey>) {
        *self.0.write() = Some(key);
    }
}

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}
