//! Which hosts a confined command may reach.

use std::{fmt, net::IpAddr};

use serde::{Deserialize, Serialize};

const USUAL_PORTS: [u16; 2] = [80, 443];
const MAX_NAME_BYTES: usize = 253;
const MAX_PATTERNS: usize = 1024;
const PRESETS: [(&str, &str); 11] = [
    ("@npm", "registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com"),
    ("@pypi", "pypi.org files.pythonhosted.org"),
    ("@crates", "crates.io index.crates.io static.crates.io"),
    ("@go", "proxy.golang.org sum.golang.org"),
    (
        "@maven",
        "repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org",
    ),
    ("@rubygems", "rubygems.org index.rubygems.org"),
    ("@nuget", "api.nuget.org"),
    ("@conda", "conda.anaconda.org repo.anaconda.com"),
    ("@github", "github.com api.github.com codeload.github.com *.githubusercontent.com"),
    ("@gitlab", "gitlab.com"),
    ("@bitbucket", "bitbucket.org api.bitbucket.org"),
];

/// What commands may reach while the network is closed. Each entry is `HOST`, `HOST:PORT`,
/// `*.DOMAIN` or a preset such as `@npm`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Hosts {
    /// With no port, an entry means 80 and 443.
    pub allow: Vec<String>,
    /// These win. With no port, an entry means every port.
    pub deny: Vec<String>,
    /// Whether to ask about new hosts although none is allowed yet.
    pub ask: bool,
    /// Tokens that commands can use and not see.
    pub credentials: Vec<Credential>,
}

/// A variable whose value goes into the headers of requests to some hosts, and nowhere else.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Credential {
    /// Its name.
    pub env: String,
    /// Written as for [`Hosts::allow`]. This does not allow them.
    pub hosts: Vec<String>,
}

/// Where a connection goes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Host {
    /// In lower case, with no brackets or last dot.
    pub name: String,
    /// Its port.
    pub port: u16,
}

/// What the lists say of a host, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listing {
    /// It is denied.
    Denied,
    /// Nothing.
    Unlisted,
    /// A wildcard or a preset covers it, which holds for public addresses alone.
    Covered,
    /// The user has named that very host and port.
    Named,
}

/// What a command did with one host.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Traffic {
    /// With its port.
    pub host: String,
    /// How many connections reached it.
    pub connections: u64,
    /// The bytes that went there.
    pub sent: u64,
    /// The bytes that came back.
    pub received: u64,
    /// Why the sandbox refused it, if it did.
    pub refused: Option<String>,
}

impl Host {
    /// `None` for what can be no host's name, and so is not fit to be shown to a person.
    pub fn new(name: &str, port: u16) -> Option<Self> {
        let name = name.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
        if let Ok(address) = name.parse::<IpAddr>() {
            return Some(Self { name: address.to_string(), port });
        }
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        (is_plain && (1..=MAX_NAME_BYTES).contains(&name.len())).then_some(Self { name, port })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.contains(':') {
            true => write!(f, "[{}]:{}", self.name, self.port),
            false => write!(f, "{}:{}", self.name, self.port),
        }
    }
}

struct Pattern {
    /// For a wildcard, the ending with its dot.
    name: String,
    port: Option<u16>,
    is_wildcard: bool,
    is_of_preset: bool,
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        let has_port = |(name, _): &(&str, &str)| name.ends_with(']') || !name.contains(':');
        let (name, port) = match text.rsplit_once(':').filter(has_port) {
            Some((name, port)) => (name, Some(port.parse().ok().filter(|port| *port > 0)?)),
            None => (text, None),
        };
        let ending = name.strip_prefix('*').filter(|rest| rest.is_empty() || rest.starts_with('.'));
        let name = match ending {
            Some("") => String::new(),
            _ => Host::new(ending.unwrap_or(name), 0)?.name,
        };
        Some(Self { name, port, is_wildcard: ending.is_some(), is_of_preset: false })
    }

    fn all_in(entry: &str) -> Option<Vec<Self>> {
        let entry = entry.trim();
        let Some((_, members)) = PRESETS.iter().find(|preset| preset.0.eq_ignore_ascii_case(entry))
        else {
            return Some(vec![Self::parse(entry)?]);
        };
        members
            .split(' ')
            .map(|member| Some(Self { is_of_preset: true, ..Self::parse(member)? }))
            .collect()
    }

    fn has_name(&self, host: &Host) -> bool {
        match self.is_wildcard {
            true => host.name.ends_with(&self.name) && host.name.parse::<IpAddr>().is_err(),
            false => host.name == self.name,
        }
    }

    fn ports(&self) -> &[u16] {
        if self.port.is_some() { self.port.as_slice() } else { &USUAL_PORTS }
    }
}

fn patterns(entries: &[String]) -> impl Iterator<Item = Pattern> {
    entries.iter().filter_map(|entry| Pattern::all_in(entry)).flatten()
}

/// What a list like [`Hosts::allow`] says of `host`.
pub fn listing_in(entries: &[String], host: &Host) -> Listing {
    let matching = patterns(entries)
        .filter(|pattern| pattern.has_name(host) && pattern.ports().contains(&host.port));
    let listings = matching.map(|pattern| {
        if pattern.is_wildcard || pattern.is_of_preset { Listing::Covered } else { Listing::Named }
    });
    listings.max().unwrap_or(Listing::Unlisted)
}

impl Credential {
    /// The variable `env`, for these hosts.
    pub fn new(env: impl Into<String>, hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { env: env.into(), hosts: hosts.into_iter().map(Into::into).collect() }
    }
}

impl Hosts {
    /// Whether `host` is allowed, denied or neither.
    pub fn listing(&self, host: &Host) -> Listing {
        let denies = |pattern: Pattern| {
            // To allow, `*` covers no address. To deny, it must.
            let is_everything = pattern.is_wildcard && pattern.name.is_empty();
            (is_everything || pattern.has_name(host))
                && pattern.port.is_none_or(|port| port == host.port)
        };
        if patterns(&self.deny).any(denies) {
            Listing::Denied
        } else {
            listing_in(&self.allow, host)
        }
    }

    /// Whether commands get a proxy at all.
    pub fn is_in_use(&self) -> bool {
        self.ask || !self.allow.is_empty() || !self.credentials.is_empty()
    }

    /// The services on the user's loopback that are allowed. They appear on the command's own.
    pub fn services(&self) -> Vec<Host> {
        let is_local = |pattern: &Pattern| {
            !pattern.is_wildcard && ["localhost", "127.0.0.1", "::1"].contains(&&*pattern.name)
        };
        let hosts_of = |pattern: Pattern| {
            Vec::from_iter(
                pattern.ports().iter().filter_map(|port| Host::new(&pattern.name, *port)),
            )
        };
        let mut hosts: Vec<_> = patterns(&self.allow).filter(is_local).flat_map(hosts_of).collect();
        hosts.retain(|host| self.listing(host) == Listing::Named);
        hosts.sort_by_key(|host| host.port);
        hosts.dedup_by_key(|host| host.port);
        hosts
    }

    /// Adds what `more` allows and denies.
    pub fn add(&mut self, more: &Self) {
        self.allow.extend_from_slice(&more.allow);
        self.deny.extend_from_slice(&more.deny);
        self.credentials.extend_from_slice(&more.credentials);
        self.ask |= more.ask;
    }

    /// The entry that cannot be understood, if there is one, with the remedy.
    pub fn fault(&self) -> Option<(String, String)> {
        let of_credentials = self.credentials.iter().flat_map(|credential| &credential.hosts);
        let mut entries = self.allow.iter().chain(&self.deny).chain(of_credentials);
        if let Some(entry) = entries.clone().nth(MAX_PATTERNS) {
            return Some((
                entry.clone(),
                format!("there are more than {MAX_PATTERNS} hosts; use wildcards"),
            ));
        }
        let entry = entries.find(|entry| Pattern::all_in(entry).is_none())?;
        let presets = PRESETS.map(|preset| preset.0).join(" ");
        let remedy = format!(
            "{entry:?} is no host; write example.com, example.com:8080 or *.example.com, with no scheme or path, or one of {presets}"
        );
        Some((entry.clone(), remedy))
    }
}

#[cfg(test)]
mod tests {
    use super::{Listing::*, *};

    fn hosts(allow: &[&str], deny: &[&str]) -> Hosts {
        let owned = |list: &[&str]| list.iter().map(ToString::to_string).collect();
        Hosts { allow: owned(allow), deny: owned(deny), ..Hosts::default() }
    }

    #[test]
    fn a_host_is_judged_by_its_name_and_port() {
        let hosts =
            hosts(&["Example.com", "*.cdn.test", "[::1]:81", "@pypi", "*:82"], &["bad.cdn.test"]);
        let cases = [
            ("EXAMPLE.com.", 443, Named),
            ("example.com", 22, Unlisted),
            ("www.example.com", 443, Unlisted),
            ("a.b.cdn.test", 80, Covered),
            ("cdn.test", 80, Unlisted),
            ("evilcdn.test", 80, Unlisted),
            ("bad.cdn.test", 82, Denied),
            ("[0::1]", 81, Named),
            ("pypi.org", 443, Covered),
            ("10.0.0.1", 82, Unlisted),
        ];
        for (name, port, listing) in cases {
            assert_eq!(hosts.listing(&Host::new(name, port).unwrap()), listing, "{name}");
        }
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for entry in ["https://a.test", "a.test/x", "a.test:0", "a*.test", "@nope", "", "a b"] {
            assert!(hosts(&[entry], &[]).fault().is_some(), "{entry}");
        }
        assert_eq!(hosts(&PRESETS.map(|preset| preset.0), &[]).fault(), None);
    }
}
