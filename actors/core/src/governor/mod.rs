//! How far a call may go. Nothing here runs anything or looks at a result.

mod rules;
mod shell;

pub use crate::types::{Decision, Rule};

use selvedge_policy::Listing;

use self::{rules::Match, shell::Script};
use crate::types::{ApprovalPolicy, Decider, Host, SandboxMode, Settings};

/// A call, as it is put before the governor and a host's policy.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Proposal<'a> {
    /// The tool.
    pub tool: &'a str,
    /// Its arguments, as JSON.
    pub arguments: &'a str,
    /// The script, if it runs one.
    pub command: Option<&'a str>,
    /// The sandbox that it would get. More than the thread's own is an escalation.
    pub sandbox: SandboxMode,
    /// The thread's settings.
    pub settings: &'a Settings,
    pub(crate) reach: Reach,
}

impl<'a> Proposal<'a> {
    /// The model's wish to run `command` in `sandbox`.
    pub fn command(command: &'a str, sandbox: SandboxMode, settings: &'a Settings) -> Self {
        Self {
            tool: "exec_command",
            arguments: "{}",
            command: Some(command),
            sandbox,
            settings,
            reach: Reach::Writes,
        }
    }
}

/// What a call can change.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reach {
    /// It changes nothing outside the runtime.
    Harmless,
    /// It changes what its sandbox lets it.
    Writes,
    /// It is a tool that the user installed, and no sandbox applies to it.
    Installed,
    /// The same, but it may write, and the thread is read-only.
    InstalledWriter,
    /// It would give the thread more than it has. Only a person can allow that.
    Widens,
}

/// What the governor says of a call.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Ruling {
    /// Allow, ask or deny.
    pub decision: Decision,
    /// Who says so.
    pub by: Decider,
    /// Why.
    pub reason: String,
}

/// A host's own policy. It must be quick and have no effects, and counts as one more rule.
pub type HostPolicy = dyn Fn(&Proposal<'_>) -> Option<Decision> + Send + Sync;

/// All that the governor goes by, beside the call.
#[derive(Clone, Copy, Default)]
pub struct Governor<'a> {
    /// The configured rules.
    pub rules: &'a [Rule],
    /// The prefixes that people have allowed for good.
    pub grants: &'a [Rule],
    /// The host's policy.
    pub host: Option<&'a HostPolicy>,
}

fn ruling(decision: Decision, by: Decider, reason: impl Into<String>) -> Ruling {
    Ruling { decision, by, reason: reason.into() }
}

/// The rules that hold for one thread.
struct Rulebook<'a> {
    rules: Vec<&'a Rule>,
    host: Option<&'a HostPolicy>,
}

impl Governor<'_> {
    /// Judges a call.
    pub fn judge(&self, call: &Proposal<'_>) -> Ruling {
        self.for_thread(call.settings).judge(call)
    }

    /// Judges a host that the lists have not settled. `accepted` are those that were allowed for the thread.
    pub(crate) fn judge_host(
        &self,
        host: &Host,
        settings: &Settings,
        accepted: &[Host],
    ) -> Decision {
        let is_granted = self
            .grants
            .iter()
            .filter_map(|rule| rule.host_in(settings.project.root.as_deref()))
            .chain(accepted)
            .any(|granted| granted == host);
        match settings.all_hosts().listing(host) {
            Listing::Denied => Decision::Deny,
            Listing::Named => Decision::Allow,
            Listing::Covered | Listing::Unlisted if is_granted => Decision::Allow,
            Listing::Covered | Listing::Unlisted if settings.approval == ApprovalPolicy::Never => {
                Decision::Deny
            }
            Listing::Covered | Listing::Unlisted => Decision::Ask,
        }
    }

    fn for_thread<'a>(&'a self, settings: &'a Settings) -> Rulebook<'a> {
        let project = &settings.project;
        let all = self.rules.iter().chain(&project.rules).chain(self.grants);
        let rules = all.filter(|rule| rule.holds_in(project.root.as_deref())).collect();
        Rulebook { rules, host: self.host }
    }
}

impl Rulebook<'_> {
    fn judge(&self, call: &Proposal<'_>) -> Ruling {
        let escalates = call.reach == Reach::Writes && call.sandbox > call.settings.sandbox;
        let policy = call.settings.approval;
        let wanted = escalates
            || policy == ApprovalPolicy::Untrusted
            || self.all().any(Rule::is_for_commands);
        let script = call.command.filter(|_| wanted).map(Script::parse);

        let by_tool = self.all().filter(|rule| rule.matches_tool(call.tool)).map(by_rule);
        let by_host = self
            .host
            .and_then(|host| host(call))
            .map(|decision| ruling(decision, Decider::Host, "the host's policy"));
        let by_script = script
            .as_ref()
            .and_then(|script| self.restriction(script).or_else(|| self.allowance(script)));
        let strictest =
            by_tool.chain(by_host).chain(by_script).max_by_key(|ruling| ruling.decision);
        let leaves_sandbox = escalates && call.sandbox == SandboxMode::DangerFullAccess;
        let project = &call.settings.project;
        let guarded =
            [&call.settings.protected, &call.settings.hidden, &project.protected, &project.hidden];
        let is_protecting = leaves_sandbox && guarded.iter().any(|paths| !paths.is_empty());
        let strictest =
            strictest.filter(|ruling| !is_protecting || ruling.decision > Decision::Allow);
        let verdict = match strictest
            .filter(|ruling| ruling.decision != Decision::Allow || !leaves_sandbox)
        {
            Some(Ruling { decision: Decision::Allow | Decision::AllowUnsandboxed, .. }) | None
                if call.reach == Reach::Widens =>
            {
                ruling(
                    Decision::Ask,
                    Decider::Policy,
                    "the thread would keep this access from now on",
                )
            }
            None if call.reach == Reach::InstalledWriter => ruling(
                Decision::Ask,
                Decider::Policy,
                "the thread is read-only, and the tool may write",
            ),
            Some(ruling) => Ruling { decision: ruling.decision.max(Decision::Allow), ..ruling },
            None if is_protecting => ruling(
                Decision::Ask,
                Decider::Policy,
                "it would run outside the sandbox, where it can write the protected paths",
            ),
            None if leaves_sandbox => {
                ruling(Decision::Ask, Decider::Policy, "it would run outside the sandbox")
            }
            None if escalates => ruling(Decision::Ask, Decider::Policy, "the sandbox is read-only"),
            None => by_policy(call, script.as_ref()),
        };
        match (verdict.decision, policy) {
            (Decision::Ask, ApprovalPolicy::Never) => ruling(
                Decision::Deny,
                verdict.by,
                format!("{}, and the approval policy is never to ask", verdict.reason),
            ),
            _ => verdict,
        }
    }

    fn all(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().copied()
    }

    fn restriction(&self, script: &Script) -> Option<Ruling> {
        let mut rulings = Vec::new();
        for rule in self.all().filter(|rule| rule.restricts() && rule.is_for_commands()) {
            let found = |certainty: Match| {
                script.commands.iter().any(|words| rule.matches(words) == certainty)
            };
            let doubt = script
                .doubt
                .as_deref()
                .or(found(Match::Perhaps).then_some("its words are not plain"));
            if found(Match::Yes) {
                rulings.push(by_rule(rule));
            } else if let Some(doubt) = doubt {
                rulings.push(ruling(
                    Decision::Ask,
                    Decider::Rule,
                    format!("the rule to {rule} may apply, since {doubt}"),
                ));
            }
        }
        rulings.into_iter().rev().max_by_key(|ruling| ruling.decision)
    }

    /// The weakest leave that covers every part of the script.
    fn allowance(&self, script: &Script) -> Option<Ruling> {
        if script.doubt.is_some() || script.elaborate {
            return None;
        }
        let mut weakest: Option<Ruling> = None;
        for words in &script.commands {
            let best = self
                .all()
                .filter(|rule| rule.matches(words) == Match::Yes)
                .min_by_key(|rule| rule.decision);
            let reading = || {
                rules::only_reads(words)
                    .then(|| ruling(Decision::Allow, Decider::Policy, "it only reads"))
            };
            let leave = best.map(by_rule).or_else(reading)?;
            weakest = weakest
                .into_iter()
                .chain([leave])
                .max_by_key(|leave| (leave.decision, leave.by == Decider::Rule));
        }
        weakest
    }
}

fn by_rule(rule: &Rule) -> Ruling {
    ruling(rule.decision, Decider::Rule, format!("a rule says to {rule}"))
}

fn by_policy(call: &Proposal<'_>, script: Option<&Script>) -> Ruling {
    match (call.reach, call.settings.approval) {
        (Reach::Harmless, _) => {
            ruling(Decision::Allow, Decider::Policy, "it changes nothing by itself")
        }
        (_, ApprovalPolicy::Untrusted) => {
            let doubt = script
                .and_then(|script| script.doubt.as_deref())
                .unwrap_or("no rule allows all of it");
            ruling(
                Decision::Ask,
                Decider::Policy,
                format!("the approval policy is untrusted, and {doubt}"),
            )
        }
        (Reach::Installed, _) => {
            ruling(Decision::Allow, Decider::Policy, "the tool was installed by the user")
        }
        _ if call.sandbox == SandboxMode::DangerFullAccess => {
            ruling(Decision::Allow, Decider::Bypassed, "the sandbox is off")
        }
        _ => ruling(Decision::Allow, Decider::Policy, "it stays in the sandbox"),
    }
}

/// Whether one of Claude Code's patterns may name a command of the script.
pub(crate) fn may_match(pattern: &str, script: &str) -> bool {
    let rule = Rule::pattern(Decision::Ask, pattern);
    let script = Script::parse(script);
    script.doubt.is_some() || script.commands.iter().any(|words| rule.matches(words) != Match::No)
}

/// Whether the script has a command with one of these names, at any depth.
pub(crate) fn runs_any(script: &str, programs: &[&str]) -> bool {
    let script = Script::parse(script);
    let mut names = script.commands.iter().filter_map(|words| words.first()?.as_deref());
    names.any(|name| programs.contains(&name))
}

/// The prefix to offer for "always allow": the model's, if the script is one command that starts
/// with it, or else that command's first two words.
pub(crate) fn prefix_to_offer(command: &str, suggested: Option<&[String]>) -> Option<Vec<String>> {
    let script = Script::parse(command);
    let ([words], None, false) = (&script.commands[..], &script.doubt, script.elaborate) else {
        return None;
    };
    let fits = |prefix: &&[String]| {
        !prefix.is_empty()
            && Rule::prefix(Decision::Allow, prefix.iter()).matches(words) == Match::Yes
    };
    suggested.filter(fits).map(<[_]>::to_vec).or_else(|| words.iter().take(2).cloned().collect())
}

/// Whether `script` is short, and made only of programs that change no file.
pub(crate) fn only_reads_or_sleeps(script: &str) -> bool {
    // Every replay of a log asks this for each command, so most are told apart without a parser.
    const MAX_BYTES: usize = 1000;
    let is_harmless = |words: &[shell::Word]| {
        rules::only_reads(words) || words.first() == Some(&Some("sleep".into()))
    };
    let first_word = script.split_whitespace().next().map(String::from);
    if script.len() > MAX_BYTES || script.contains('>') || !is_harmless(&[first_word]) {
        return false;
    }
    let script = Script::parse(script);
    script.doubt.is_none()
        && !script.elaborate
        && script.commands.iter().all(|words| is_harmless(words))
}
