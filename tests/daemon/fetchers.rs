//! Real package managers, through the proxy, from a registry on loopback.

use axum::{
    Router,
    http::{StatusCode, Uri},
};

use crate::rig::*;

/// Makes `../site` a git host and a registry of each kind, with one small package each.
const PUBLISH: &str = r#"
mkdir -p ../site/simple/tiny ../site/npm ../site/cargo/ti/ny ../make; cd ../make; site=$PWD/../site
git init -q repo; git -C repo -c user.name=a -c user.email=a@example.com commit -qm first --allow-empty
git clone -q --bare repo $site/repo.git; git -C $site/repo.git update-server-info

mkdir tiny-1.0.dist-info; echo 'x = 1' > tiny.py; touch tiny-1.0.dist-info/RECORD
printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n' > tiny-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > tiny-1.0.dist-info/WHEEL
python3 -m zipfile -c $site/tiny-1.0-py3-none-any.whl tiny.py tiny-1.0.dist-info
echo '<a href="/tiny-1.0-py3-none-any.whl">tiny-1.0-py3-none-any.whl</a>' > $site/simple/tiny/index.html

mkdir package; echo '{"name":"tiny","version":"1.0.0"}' > package/package.json; tar czf $site/tiny.tgz package
echo '{"name":"tiny","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"tiny","version":"1.0.0","dist":{"tarball":"URL/tiny.tgz"}}}}' > $site/npm/tiny

mkdir -p tiny-1.0.0/src; touch tiny-1.0.0/src/lib.rs
printf '[package]\nname = "tiny"\nversion = "1.0.0"\n' > tiny-1.0.0/Cargo.toml; tar czf $site/tiny.crate tiny-1.0.0
echo '{"dl":"URL/{crate}.crate"}' > $site/cargo/config.json
echo '{"name":"tiny","vers":"1.0.0","deps":[],"features":{},"cksum":"'$(sha256sum < $site/tiny.crate | cut -c-64)'"}' > $site/cargo/ti/ny/tiny
"#;

const FETCH: [&str; 4] = [
    "git clone -q URL/repo.git",
    "$(python3 -c 'import sys; print(sys.executable)') -m pip install -q --disable-pip-version-check --target py --index-url URL/simple tiny",
    "npm install --no-audit --no-update-notifier --prefix js --registry URL/npm tiny",
    "cargo init -q --vcs none rs && cd rs && echo 'tiny = { version = \"1\", registry = \"own\" }' >> Cargo.toml && \
     CARGO_REGISTRIES_OWN_INDEX=sparse+URL/cargo/ cargo fetch",
];

fn fetch_with(credentials: bool) {
    let mut rig = Rig::new();
    let folder = rig.path("site");
    let files = async move |uri: Uri| {
        let path = folder.join(&uri.path()[1..]);
        let kind = if path.is_dir() { "text/html" } else { "application/octet-stream" };
        let bytes = std::fs::read(if path.is_dir() { path.join("index.html") } else { path });
        bytes.map(|bytes| ([("content-type", kind)], bytes)).map_err(|_| StatusCode::NOT_FOUND)
    };
    let site = Site::at(Site::ADDRESS, Router::new().fallback(files), Some(&rig.path("ca.pem")));
    // Through a proxy, npm holds the certificate of a bare address against "localhost".
    let host = site.host().replace(Site::ADDRESS, Site::NAME);
    let url = format!("https://{host}");
    rig.write("../hosts", format!("{} {}\n", Site::ADDRESS, Site::NAME));
    let with_name =
        format!("mount --bind '{}' /etc/hosts && exec \"$@\"", rig.path("hosts").display());
    rig.wrapper = ["unshare", "--mount", "sh", "-c", &with_name, "sh"].map(String::from).into();
    rig.sh(&PUBLISH.replace("URL", &url));
    let toolchains = std::env::var("RUSTUP_HOME").unwrap_or_default();
    rig.env.extend([
        ("PATH", std::env::var("PATH").unwrap()),
        ("RUSTUP_HOME", toolchains),
        ("A_TOKEN", "some-value".into()),
    ]);
    let trusts =
        ["SSL_CERT_FILE", "GIT_SSL_CAINFO", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"];
    rig.env.extend(trusts.map(|name| (name, rig.path("ca.pem").display().to_string())));
    if credentials {
        rig.configure(&format!("[[network.credentials]]\nenv = 'A_TOKEN'\nhosts = ['{host}']"));
    }
    let steps = FETCH.map(|command| shell(&command.replace("URL", &url)));
    rig.cli(&["run", "-a", "never", "--allow-host", &host, &script(&steps)]);
    rig.model.results().iter().for_each(|result| has(result, "Exit code: 0"));
    assert_eq!(rig.cli(&["receipts"]).matches(&format!("host: {host}, ")).count(), FETCH.len());
    assert!(rig.work.join("py/tiny.py").exists() && rig.work.join("js/node_modules/tiny").exists());
}

#[test]
#[ignore = "needs root, user namespaces, git, pip, npm and cargo"]
fn git_pip_npm_and_cargo_fetch_through_a_tunnel() {
    fetch_with(false);
}

#[test]
#[ignore = "needs root, user namespaces, git, pip, npm and cargo"]
fn they_take_the_local_authority_for_a_host_that_gets_a_token() {
    fetch_with(true);
}
