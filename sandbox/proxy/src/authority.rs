//! The local authority, which only confined commands trust. Its key is never on disk.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject},
};

use crate::Failure;

/// A new authority, and whom this process trusts.
pub struct CertificateAuthority {
    /// As PEM, like the others.
    pub key: String,
    certificate: String,
    /// The system's roots, or those of `SSL_CERT_FILE`.
    pub roots: String,
}

fn own_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Selvedge sandbox");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

fn as_pem(certificate: CertificateDer<'_>) -> String {
    let lines: Vec<_> = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

fn certificates_in(file: &Path) -> impl Iterator<Item = CertificateDer<'static>> + use<> {
    let opened = file.is_file().then(|| CertificateDer::pem_file_iter(file).ok()).flatten();
    opened.into_iter().flatten().map_while(Result::ok)
}

impl CertificateAuthority {
    /// Makes one.
    pub fn new() -> Result<Self, String> {
        let key = KeyPair::generate().map_err(|error| error.to_string())?;
        let certificate = own_params().self_signed(&key).map_err(|error| error.to_string())?.pem();
        let roots =
            rustls_native_certs::load_native_certs().certs.into_iter().map(as_pem).collect();
        Ok(Self { key: key.serialize_pem(), certificate, roots })
    }

    /// What commands are to trust: all that they would have, from `files`, and this authority.
    pub fn bundle(&self, files: &[PathBuf]) -> String {
        let theirs = files.iter().flat_map(|file| certificates_in(file)).map(as_pem);
        let more: String = theirs.filter(|pem| !self.roots.contains(pem)).collect();
        format!("{}{}{more}", self.certificate, self.roots)
    }
}

pub(crate) fn server_config(authority_key: &str, name: &str) -> Result<ServerConfig, Failure> {
    let mut params = CertificateParams::new([name.to_string()])?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.use_authority_key_identifier_extension = true;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate()?;
    let issuer = Issuer::new(own_params(), KeyPair::from_pem(authority_key)?);
    let chain = vec![params.signed_by(&key, &issuer)?.der().clone()];
    let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    let mut config = ServerConfig::builder_with_provider(crate::cryptography())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

/// A proxy has one set of roots for all its life.
pub(crate) fn client_config(roots: &Path) -> Result<Arc<ClientConfig>, rustls::Error> {
    static CONFIG: OnceLock<Arc<ClientConfig>> = OnceLock::new();
    let builder = ClientConfig::builder_with_provider(crate::cryptography())
        .with_safe_default_protocol_versions()?;
    let load = || {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates_in(roots));
        Arc::new(builder.with_root_certificates(store).with_no_client_auth())
    };
    Ok(CONFIG.get_or_init(load).clone())
}
