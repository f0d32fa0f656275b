//! What Selvedge's other crates need of the stable types, and hosts must not come to rely on.
//! These are functions and not methods, so that exporting a type does not export them.

use std::{collections::BTreeMap, path::PathBuf};

use uuid::Uuid;

use super::{error::Error, *};

/// A thread's id, as keys hold it.
pub fn thread_bytes(thread: &ThreadId) -> &[u8; 16] {
    thread.0.as_bytes()
}

/// The thread with exactly this id.
pub fn thread_id(uuid: Uuid) -> ThreadId {
    ThreadId(uuid)
}

/// A picture that is stored under `digest`.
pub fn image(mime: &str, digest: Digest) -> Image {
    Image { mime: mime.into(), digest }
}

/// Names the picture's bytes.
pub fn image_digest(image: &Image) -> Digest {
    image.digest
}

/// The name under which `text` is kept in full.
pub fn output_id(text: &str) -> OutputId {
    OutputId(blake3::hash(text.as_bytes()))
}

/// A message with this id.
pub fn submission(id: ItemId, key: Option<String>, content: Vec<Content>) -> Submission {
    Submission { id, key, content }
}

/// A prompt's entry in the user's voice.
pub fn user_entry(text: impl Into<String>) -> Entry {
    Entry::user(text)
}

/// A change to one file, for reading.
pub fn file_diff(path: PathBuf, kind: ChangeKind, hunks: String) -> FileDiff {
    FileDiff { path, kind, hunks }
}

/// A turn's diff.
pub fn diff(unified: String, skipped: Vec<String>, changes: Vec<Change>) -> Diff {
    Diff { unified, skipped, changes }
}

/// What an undo of `diff` takes back.
pub fn changes(diff: &Diff) -> &[Change] {
    &diff.changes
}

/// What a thread is doing.
pub fn activity(state: ActivityState, detail: impl Into<String>) -> Activity {
    Activity { state, detail: detail.into(), until_ms: None }
}

/// What the model is told of where it works.
pub fn describe_sandbox(settings: &Settings) -> String {
    settings.describe_sandbox()
}

/// Its variables, and what was taken out of it.
pub fn parts_of(environment: &Environment) -> (&BTreeMap<String, String>, &Withheld) {
    (&environment.variables, &environment.withheld)
}

/// An environment from which secrets were taken.
pub fn environment(variables: BTreeMap<String, String>, withheld: Withheld) -> Environment {
    Environment { variables, withheld }
}

/// The hosts of a thread and of its project.
pub fn hosts(settings: &Settings) -> Hosts {
    settings.all_hosts()
}

/// Leave to reach `host`.
pub fn host_rule(host: Host) -> Rule {
    Rule { decision: Decision::Allow, target: Target::Host(host), project: None }
}

/// The hosts that `grants` allow to a thread with `settings`.
pub fn granted_hosts<'a>(
    grants: &'a [Rule],
    settings: &'a Settings,
) -> impl Iterator<Item = &'a Host> {
    let own = grants.iter().filter(|rule| rule.holds_in(settings.project.root.as_deref()));
    own.filter_map(|rule| if let Target::Host(host) = &rule.target { Some(host) } else { None })
}

/// The same rule, for one project alone.
pub fn rule_in(project: PathBuf, rule: Rule) -> Rule {
    Rule { project: Some(project), ..rule }
}

/// Whether `settings` let the model be offered `tool`.
pub fn offers(settings: &Settings, tool: &str) -> bool {
    settings.offers(tool)
}

/// How a command ended, for the model.
pub fn status_line(effect: &Effect) -> String {
    const SIGSYS: i32 = 31;
    const SIGSYS_BY_A_SHELL: i32 = 128 + SIGSYS;
    let status = match (effect.exit_code, effect.signal) {
        (None, Some(SIGSYS)) | (Some(SIGSYS_BY_A_SHELL), _) => {
            Some("Killed for a bad system call. The sandbox does that to a 32-bit program.".into())
        }
        (Some(code), _) => Some(format!("Exit code: {code}")),
        (None, Some(signal)) => Some(format!("Killed by signal {signal}")),
        (None, None) => None,
    };
    status.into_iter().chain(effect.detail.clone()).collect::<Vec<_>>().join("\n")
}

/// A failed model call, and what is done about it.
pub fn retry(kind: FaultKind, message: String, at: Millis, fallback: Option<ModelName>) -> Retry {
    Retry { kind, message, at, fallback, is_outage: false, is_parked: false }
}

/// A store that has lost commits.
pub fn damaged(cause: String, threads: Vec<ThreadId>, evidence: PathBuf) -> Error {
    Error::Damaged { cause, threads, evidence }
}

/// A step that failed.
pub fn step_failed(step: String, cause: String) -> Error {
    Error::StepFailed { step, cause }
}

/// A step that was cut short.
pub fn step_unknown(step: String) -> Error {
    Error::StepUnknown { step }
}

/// A question with these suggested answers.
pub fn question(id: &str, question: &str, options: &[&str]) -> Question {
    let options =
        options.iter().map(|label| Choice { label: label.to_string(), description: String::new() });
    Question {
        id: id.into(),
        header: String::new(),
        question: question.into(),
        options: options.collect(),
    }
}

/// What came of a message.
pub fn run(thread: ThreadId, answer: String, end: TurnEnd, usage: Usage) -> Run {
    Run { thread, answer, end, usage }
}

/// One of `shares` equal parts of `amount`.
pub fn share(amount: Usd, shares: u32) -> Usd {
    amount.times(1.0 / f64::from(shares))
}
