//! Web servers on loopback.

use std::{io, net::SocketAddr, path::Path, sync::Arc};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

pub struct Site {
    pub port: u16,
    _runtime: tokio::runtime::Runtime,
}

struct Secure(TcpListener, TlsAcceptor);

impl axum::serve::Listener for Secure {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = self.0.accept().await.unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

#[allow(deprecated, reason = "the product makes the same choice")]
fn certify(authority_file: &Path) -> TlsAcceptor {
    let mut own = CertificateParams::default();
    let own_key = KeyPair::generate().unwrap();
    own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    own.distinguished_name.push(DnType::CommonName, "an authority");
    std::fs::write(authority_file, own.self_signed(&own_key).unwrap().pem()).unwrap();
    let leaf = CertificateParams::new([Site::ADDRESS.into(), Site::NAME.into()]).unwrap();
    let key = KeyPair::generate().unwrap();
    let chain = vec![leaf.signed_by(&key, &Issuer::new(own, own_key)).unwrap().der().clone()];
    let builder =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config =
        builder.with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into());
    Arc::new(config.unwrap()).into()
}

impl Site {
    /// On loopback, yet not the address that a command takes for its own, so it goes by the proxy.
    pub const ADDRESS: &str = "127.0.0.2";
    /// Its certificate has this too.
    pub const NAME: &str = "site.test";

    pub fn start(router: axum::Router) -> Self {
        Self::at("127.0.0.1", router, None)
    }

    /// With a file for the certificate of its authority, it speaks TLS.
    pub fn at(address: &str, router: axum::Router, authority_file: Option<&Path>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(TcpListener::bind((address, 0))).unwrap();
        let port = listener.local_addr().unwrap().port();
        match authority_file.map(certify) {
            Some(tls) => runtime.spawn(axum::serve(Secure(listener, tls), router).into_future()),
            None => runtime.spawn(axum::serve(listener, router).into_future()),
        };
        Self { port, _runtime: runtime }
    }

    pub fn host(&self) -> String {
        format!("{}:{}", Self::ADDRESS, self.port)
    }
}
