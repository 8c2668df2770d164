//! TLS as libpq's `sslmode` means it.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use x509_cert::Certificate;
use x509_cert::der::oid::db::{rfc4519::COMMON_NAME, rfc5280::ID_CE_SUBJECT_ALT_NAME};
use x509_cert::der::{Decode, Encode};

use super::Address;
use crate::io::ReadError;

const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

pub fn settings(address: &Address) -> Result<(SslMode, ClientConfig), ReadError> {
    let refuse = |cause: String| ReadError::at(address.shown(), cause);
    let is_system = address.get("sslrootcert") == Some("system");
    let spelled = address.get("sslmode").unwrap_or(if is_system { "verify-full" } else { "prefer" });
    let mode = match spelled {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        _ if MODES.contains(&spelled) => SslMode::Require,
        _ => return Err(refuse("there is no such `sslmode`".into()).suggest(spelled, "modes", &MODES)),
    };
    let file = |name, default| address.file(name, default).filter(|_| mode != SslMode::Disable);
    let roots = match file("sslrootcert", "root.crt") {
        Some(_) if is_system && spelled != "verify-full" => {
            return Err(refuse("`sslrootcert=system` needs `sslmode=verify-full`".into()));
        }
        Some(_) if is_system => Some(rustls_native_certs::load_native_certs().certs),
        Some(path) => Some(certificates(&path).map_err(refuse)?),
        None if spelled.starts_with("verify") => {
            let hint = "name their file with `sslrootcert=PATH`, or trust the system's with `sslrootcert=system`";
            return Err(refuse(format!("`sslmode={spelled}` needs root certificates")).hint(hint));
        }
        None => None,
    };

    #[expect(deprecated, reason = "it is the provider that the object store is built with")]
    let provider = Arc::new(crypto::ring::default_provider());
    let verifier = Verifier {
        roots,
        checks_name: spelled == "verify-full",
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.expect("ring has them").dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let config = match file("sslcert", "postgresql.crt") {
        None => builder.with_no_client_auth(),
        Some(path) => {
            let key = file("sslkey", "postgresql.key").ok_or_else(|| refuse("`sslcert` needs `sslkey`".into()))?;
            let key = PrivateKeyDer::from_pem_file(&key).map_err(|error| refuse(unreadable(&key, error)))?;
            let config = builder.with_client_auth_cert(certificates(&path).map_err(refuse)?, key);
            config.map_err(|error| refuse(unreadable(&path, error)))?
        }
    };
    Ok((mode, config))
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> String {
    format!("{} cannot be used for TLS: {cause}", path.display())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Vec<_> =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|it| unreadable(path, it))?;
    if all.is_empty() { Err(unreadable(path, "it holds no PEM certificate")) } else { Ok(all) }
}

#[derive(Debug)]
struct Verifier {
    /// Without any, the connection is encrypted and the server is not verified.
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

fn parsed(certificate: &CertificateDer) -> Result<x509_cert::TbsCertificate, Error> {
    Ok(Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?.tbs_certificate)
}

/// libpq takes a certificate without alternative names to be for its common name.
fn has_common_name(certificate: &x509_cert::TbsCertificate, server: &ServerName) -> bool {
    let mut attributes = certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let name = attributes.find(|attribute| attribute.oid == COMMON_NAME).map(|name| name.value.value());
    !certificate.extensions.iter().flatten().any(|extension| extension.extn_id == ID_CE_SUBJECT_ALT_NAME)
        && name.is_some_and(|name| name.eq_ignore_ascii_case(server.to_str().as_bytes()))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        server: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let (leaf, fields) = (ParsedCertificate::try_from(certificate)?, parsed(certificate)?);
        let valid = fields.validity.not_before.to_unix_duration()..=fields.validity.not_after.to_unix_duration();
        // PostgreSQL's manual makes one certificate that is its own root, which no chain may end in.
        if !(roots.contains(certificate) && valid.contains(&std::time::Duration::from_secs(now.as_secs()))) {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(&leaf, &store, chain, now, self.algorithms.all)?;
        }
        if self.checks_name && !has_common_name(&fields, server) {
            verify_server_name(&leaf, server)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    /// By its key alone, so that a certificate of X.509 version 1 still encrypts.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parsed(certificate)?.subject_public_key_info.to_der().map_err(|_| CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
