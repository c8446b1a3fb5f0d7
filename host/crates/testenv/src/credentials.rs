//! The keys, certificates and tokens of one cluster, all made afresh.

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};

/// Someone who signs in with a token. RBAC decides what they may do.
#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
    pub token: String,
}

impl User {
    /// A user with no rights until a role is bound to them.
    pub fn new(name: impl Into<String>) -> Self {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).expect("the system has a source of random bytes");
        Self { name: name.into(), groups: Vec::new(), token: hex::encode(secret) }
    }

    /// A user who may do anything.
    pub fn unrestricted(name: impl Into<String>) -> Self {
        Self { groups: vec!["system:masters".into()], ..Self::new(name) }
    }

    /// This user's line in the API server's token file.
    pub(crate) fn token_line(&self) -> String {
        let Self { name, token, .. } = self;
        match self.groups.as_slice() {
            [] => format!("{token},{name},{name}\n"),
            groups => format!("{token},{name},{name},\"{}\"\n", groups.join(",")),
        }
    }
}

/// Certificates and keys are in PEM.
pub(crate) struct ClusterCredentials {
    pub ca: String,
    issuer: CertifiedIssuer<'static, KeyPair>,
    pub serving_certificate: String,
    pub serving_key: String,
    pub service_account_key: String,
    pub service_account_public_key: String,
    pub admin: User,
    pub controller_manager: User,
}

impl ClusterCredentials {
    pub fn generate() -> Result<Self, rcgen::Error> {
        let mut ca = CertificateParams::default();
        ca.distinguished_name.push(DnType::CommonName, "pintle-ca");
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut serving = CertificateParams::new(["127.0.0.1".into(), "localhost".into()])?;
        let subject = &mut serving.distinguished_name;
        subject.push(DnType::CommonName, "kube-apiserver");
        serving.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        serving.use_authority_key_identifier_extension = true;
        let serving_key = KeyPair::generate()?;

        let service_account_key = KeyPair::generate()?;
        Ok(Self {
            ca: ca.pem(),
            serving_certificate: serving.signed_by(&serving_key, &ca)?.pem(),
            serving_key: serving_key.serialize_pem(),
            service_account_key: service_account_key.serialize_pem(),
            service_account_public_key: service_account_key.public_key_pem(),
            admin: User::unrestricted("admin"),
            controller_manager: User::unrestricted("system:kube-controller-manager"),
            issuer: ca,
        })
    }

    /// With its key. It has only the user's last group.
    pub fn client_certificate(&self, user: &User) -> Result<(String, String), rcgen::Error> {
        let (mut client, key) = (CertificateParams::default(), KeyPair::generate()?);
        client.distinguished_name.push(DnType::CommonName, &user.name);
        user.groups.iter().for_each(|group| client.distinguished_name.push(DnType::OrganizationName, group));
        client.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        Ok((client.signed_by(&key, &self.issuer)?.pem(), key.serialize_pem()))
    }

    pub fn kubeconfig(&self, url: &str, user: &User) -> String {
        let ca = BASE64_STANDARD.encode(&self.ca);
        let User { name, token, .. } = user;
        format!(
            r#"apiVersion: v1
kind: Config
current-context: pintle
contexts:
  - name: pintle
    context:
      cluster: pintle
      user: "{name}"
clusters:
  - name: pintle
    cluster:
      server: {url}
      certificate-authority-data: {ca}
users:
  - name: "{name}"
    user:
      token: "{token}"
"#
        )
    }
}
