//! Whether a connection may be made, and the account of those that were.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use selvedge_policy::{Host, Listing, Traffic};

use crate::{Plan, ProxyMailbox};

const MAX_HOSTS: usize = 512;
const MAX_QUESTIONS: usize = 32;
const ANSWER_PAUSE: Duration = Duration::from_millis(50);
const PRIVATE: &str = "it leads to a private address, which no wildcard or preset covers";

pub(crate) struct HostFilter {
    pub plan: Plan,
    mailbox: ProxyMailbox,
    traffic: Mutex<BTreeMap<Host, Traffic>>,
    /// How many have been asked. Whoever holds it has the one question that is open.
    questions: tokio::sync::Mutex<usize>,
}

/// Why a request goes no further.
pub(crate) enum Stop {
    Refused(String),
    Failed(String),
}

impl<E: std::fmt::Display> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let is_reserved =
                matches!(v4.octets(), [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _]);
            !(is_reserved || v4.is_loopback() || v4.is_private() || v4.is_link_local())
        }
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 and 6to4 lead to the IPv4 address within.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

pub(crate) async fn resolve(host: &Host) -> Vec<SocketAddr> {
    tokio::net::lookup_host((host.name.as_str(), host.port)).await.into_iter().flatten().collect()
}

impl HostFilter {
    pub fn new(plan: Plan, mailbox: ProxyMailbox) -> Self {
        Self { plan, mailbox, traffic: Mutex::default(), questions: Default::default() }
    }

    /// The only addresses that may be dialled for `host`. A name that is not allowed is never
    /// looked up, since the lookup alone can carry data out.
    pub async fn admit(self: &Arc<Self>, host: &Host) -> Result<Vec<SocketAddr>, Stop> {
        let why = match self.plan.hosts.listing(host) {
            Listing::Named => return Ok(resolve(host).await),
            Listing::Denied => return Err(self.refuse(host, "it is on the deny list")),
            Listing::Unlisted => "it is not among the allowed hosts",
            Listing::Covered => {
                let addresses = resolve(host).await;
                if addresses.iter().all(|address| is_public(address.ip())) {
                    return Ok(addresses);
                }
                PRIVATE
            }
        };
        // A task of its own, so that the question outlasts a client that gives up.
        let asking = self.plan.asks.then(|| tokio::spawn(self.clone().ask(host.clone())));
        let Some(asking) = asking else { return Err(self.refuse(host, why)) };
        match asking.await? {
            Some(true) => Ok(resolve(host).await),
            Some(false) => Err(self.refuse(host, "leave to reach it was not given")),
            None => Err(self.refuse(host, why)),
        }
    }

    /// `None` if it cannot be asked.
    async fn ask(self: Arc<Self>, host: Host) -> Option<bool> {
        if let Some(answer) = self.mailbox.answer_for(&host) {
            return Some(answer);
        }
        self.refuse(&host, "it is not among the allowed hosts, and nobody had answered yet");
        let mut asked = self.questions.lock().await;
        if self.mailbox.answer_for(&host).is_none() {
            *asked += 1;
            if *asked > MAX_QUESTIONS {
                return None;
            }
            self.mailbox.ask(Some(&host)).ok()?;
        }
        let answer = loop {
            match self.mailbox.answer_for(&host) {
                Some(answer) => break answer,
                None => tokio::time::sleep(ANSWER_PAUSE).await,
            }
        };
        drop(self.mailbox.ask(None));
        self.note(&host, |traffic| drop(traffic.refused.take_if(|_| answer)));
        Some(answer)
    }

    pub fn refuse(&self, host: &Host, why: &str) -> Stop {
        self.note(host, |traffic| traffic.refused = Some(why.into()));
        Stop::Refused(why.into())
    }

    fn traffic(&self) -> MutexGuard<'_, BTreeMap<Host, Traffic>> {
        self.traffic.lock()
    }

    pub fn note(&self, host: &Host, change: impl FnOnce(&mut Traffic)) {
        let mut all = self.traffic();
        if let Some(known) = all.get_mut(host) {
            return change(known);
        }
        let others = Host { name: "other hosts".into(), port: 0 };
        let (key, name) = match all.len() < MAX_HOSTS {
            true => (host.clone(), host.to_string()),
            false => (others.clone(), others.name),
        };
        let traffic = all.entry(key).or_default();
        traffic.host = name;
        change(traffic);
    }

    pub fn report(&self) {
        self.mailbox.report(&Vec::from_iter(self.traffic().values()));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn private_addresses_are_known_in_each_of_their_forms() {
        let private = "127.0.0.1 0.0.0.0 10.1.1.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 \
            :: ::1 fe80::1 fd00::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:7f00:1::";
        for (addresses, is_public) in
            [(private, false), ("203.0.113.1 2001:db8::1 64:ff9b::cb00:7101", true)]
        {
            for address in addresses.split(' ') {
                assert_eq!(super::is_public(address.parse().unwrap()), is_public, "{address}");
            }
        }
    }
}
