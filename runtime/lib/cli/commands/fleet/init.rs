//! The files of a new cluster: TLS everywhere, a password, and a sync for every write.

use std::{
    fs::{DirBuilder, OpenOptions},
    io::Write,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use crate::fleet::Membership;
use anyhow::{Context, Result, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair,
};
use serde_json::json;

use crate::cli::ui::terminal::note;

const USER: &str = "selvedge";
const PORT: u16 = 4222;
/// Nodes talk to each other on the port that is this much higher.
const ROUTE_OFFSET: u16 = 2000;

#[derive(PartialEq)]
struct Node {
    /// An IPv6 address is in brackets.
    host: String,
    port: u16,
}

impl Node {
    fn parse(typed: &str) -> Result<Self> {
        let url = reqwest::Url::parse(&format!("nats://{}", typed.trim().to_lowercase())).ok();
        let is_plain = |url: &reqwest::Url| {
            url.path().is_empty() && url.username().is_empty() && url.query().is_none()
        };
        let node = url.filter(is_plain).and_then(|url| {
            Some(Self { host: url.host_str()?.into(), port: url.port().unwrap_or(PORT) })
        });
        let node = node.filter(|node| (1..=u16::MAX - ROUTE_OFFSET).contains(&node.port));
        node.with_context(|| format!("{typed:?} is no node; write a name or an address, such as 10.0.0.1 or [fd00::1]:4222"))
    }

    fn route(&self) -> String {
        format!("{}:{}", self.host, self.port + ROUTE_OFFSET)
    }
}

fn secret() -> String {
    format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple())
}

fn write(path: &Path, text: &str) -> Result<()> {
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("{} cannot be written", path.display()))
}

pub fn run(folder: &Path, typed: &[String]) -> Result<()> {
    let nodes = typed.iter().map(|node| Node::parse(node)).collect::<Result<Vec<_>>>()?;
    ensure!(
        [1, 3, 5].contains(&nodes.len()),
        "name one, three or five nodes, since most of them must agree on each write"
    );
    ensure!(
        nodes.iter().enumerate().all(|(at, node)| !nodes[..at].contains(node)),
        "a node is named twice"
    );
    ensure!(
        !folder.join("join.toml").exists(),
        "{} holds a fleet already; name another folder",
        folder.display()
    );
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = folder.canonicalize()?;
    ensure!(folder.to_str().is_some(), "the folder's path is not UTF-8; name another");

    // Its key is dropped at the end, so nobody can certify another node.
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Selvedge fleet");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
    write(&folder.join("ca.pem"), &authority.pem())?;
    let password = secret();
    let route_password = secret();
    for (node, number) in nodes.iter().zip(1..) {
        let name = format!("node-{number}");
        let file = |ending: &str| folder.join(format!("{name}.{ending}"));
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::new([node.host.trim_matches(['[', ']']).to_string()])?;
        params.distinguished_name.push(DnType::CommonName, &name);
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        write(&file("pem"), &params.signed_by(&key, &authority)?.pem())?;
        write(&file("key"), &key.serialize_pem())?;
        let tls = json!({ "cert_file": file("pem"), "key_file": file("key"), "ca_file": folder.join("ca.pem") });
        let mut config = json!({
            "server_name": name,
            "listen": format!("{}:{}", node.host, node.port),
            "tls": tls,
            "authorization": { "user": USER, "password": password },
            // By default a power cut loses writes that were acknowledged.
            "jetstream": { "store_dir": file("data"), "sync_interval": "always" },
        });
        if nodes.len() > 1 {
            let routes = nodes
                .iter()
                .map(|other| format!("nats-route://{USER}:{route_password}@{}", other.route()));
            config["cluster"] = json!({
                "name": USER,
                "listen": node.route(),
                "tls": tls,
                "authorization": { "user": USER, "password": route_password },
                "routes": Vec::from_iter(routes),
            });
        }
        write(&file("conf"), &format!("{config:#}\n"))?;
    }
    let membership = Membership {
        servers: nodes.iter().map(|node| format!("tls://{}:{}", node.host, node.port)).collect(),
        user: Some(USER.into()),
        password: Some(password),
        ca: Some(authority.pem()),
        ..Membership::default()
    };
    write(&folder.join("join.toml"), &toml::to_string(&membership)?)?;
    let folder = folder.display();
    note(format_args!("Copy {folder} to the same place on each node, and run there:"));
    nodes.iter().zip(1..).for_each(|(node, number)| {
        note(format_args!("  nats-server -c {folder}/node-{number}.conf   # on {}", node.host))
    });
    note(format_args!(
        "Then on each machine: selvedge fleet join {folder}/join.toml\nKeep these files secret: they let anyone run commands on your workers."
    ));
    Ok(())
}
