//! Between the app-server's objects and the Agent Client Protocol's.

use std::path::Path;

use agent_client_protocol::v1::schema::{
    ContentBlock, Diff, EmbeddedResourceResource, McpServer, PermissionOption,
    PermissionOptionKind, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, ToolCall,
    ToolCallContent, ToolCallLocation, ToolCallStatus, ToolCallUpdate, ToolKind,
};
use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use crate::{
    Answer, SandboxMode,
    history::Outcome,
    protocol::{Approval, Body, Change, ChangeKind, Input, Item, PlanStep, StepStatus},
};

pub fn server(server: McpServer, cwd: &Path) -> Result<(String, Value)> {
    Ok(match server {
        McpServer::Stdio(local) => (
            local.name,
            json!({
                "command": local.command,
                "args": local.args,
                "cwd": cwd.to_str(),
                "env": Map::from_iter(local.env.into_iter().map(|var| (var.name, var.value.into()))),
            }),
        ),
        McpServer::Http(remote) => (
            remote.name,
            json!({
                "url": remote.url,
                "http_headers": Map::from_iter(remote.headers.into_iter().map(|header| (header.name, header.value.into()))),
            }),
        ),
        _ => bail!("an MCP server must use stdio or streamable HTTP"),
    })
}

pub fn input(block: ContentBlock) -> Result<Input> {
    Ok(match block {
        ContentBlock::Text(text) => Input::Text { text: text.text },
        ContentBlock::Image(image) => {
            Input::Image { url: format!("data:{};base64,{}", image.mime_type, image.data) }
        }
        ContentBlock::ResourceLink(link) => Input::Mention { name: link.name, path: link.uri },
        ContentBlock::Resource(embedded) => match embedded.resource {
            EmbeddedResourceResource::TextResourceContents(text) => {
                Input::Text { text: format!("The content of {}:\n{}", text.uri, text.text) }
            }
            _ => bail!("a binary resource cannot be attached; send a link to it"),
        },
        _ => bail!("a prompt can hold text, pictures and resources"),
    })
}

/// One diff for each hunk, as only the lines around a change are known.
fn diffs(changes: &[Change], cwd: &Path) -> Vec<ToolCallContent> {
    let of_file = |change: &Change| {
        let mut hunks = vec![(String::new(), String::new())];
        for line in change.hunks().split_inclusive('\n') {
            let Some(((old, new), (sign, text))) = hunks.last_mut().zip(line.split_at_checked(1))
            else {
                continue;
            };
            match sign {
                "@" if !old.is_empty() || !new.is_empty() => hunks.push(Default::default()),
                "-" => old.push_str(text),
                "+" => new.push_str(text),
                " " => [old, new].into_iter().for_each(|side| side.push_str(text)),
                _ => {}
            }
        }
        let path = cwd.join(&change.path);
        let existed = change.kind != ChangeKind::Add;
        hunks.into_iter().map(move |(old, new)| {
            Diff::new(path.clone(), new).old_text(existed.then_some(old)).into()
        })
    };
    changes.iter().flat_map(of_file).collect()
}

pub fn call(item: &Item, cwd: &Path) -> ToolCall {
    let call = ToolCall::new(item.id.to_string(), item.title()).status(match item.outcome {
        None => ToolCallStatus::InProgress,
        Some(Outcome::Succeeded) => ToolCallStatus::Completed,
        Some(_) => ToolCallStatus::Failed,
    });
    let failure = item
        .receipt
        .as_ref()
        .filter(|receipt| receipt.outcome != Outcome::Succeeded)
        .map(|receipt| format!("{} {}", receipt.outcome, receipt.particulars()));
    let mut content: Vec<ToolCallContent> = item
        .result()
        .into_iter()
        .chain(failure)
        .filter(|text| !text.is_empty())
        .map(Into::into)
        .collect();
    let call = match &item.body {
        Body::CommandExecution { .. } => call.kind(ToolKind::Execute),
        Body::FileChange { changes } => {
            content.extend(diffs(changes, cwd));
            call.kind(ToolKind::Edit).locations(
                changes
                    .iter()
                    .map(|change| ToolCallLocation::new(cwd.join(&change.path)))
                    .collect(),
            )
        }
        Body::ImageView { .. } => call.kind(ToolKind::Read),
        _ => call,
    };
    call.content(content).raw_output(item.receipt.as_ref().map(|receipt| json!(receipt)))
}

pub fn proposal(approval: &Approval, cwd: &Path) -> ToolCallUpdate {
    let asker =
        approval.agent().map(|agent| format!("Sub-agent {agent} asks. ")).unwrap_or_default();
    let reach = if approval.sandbox == SandboxMode::DangerFullAccess {
        " (outside the sandbox)"
    } else {
        ""
    };
    let content = [format!("{asker}{}{reach}", approval.reason).into()]
        .into_iter()
        .chain(diffs(&approval.changes, cwd));
    let kind = if approval.command.is_some() { ToolKind::Execute } else { ToolKind::Edit };
    ToolCall::new(approval.item_id.to_string(), approval.title())
        .kind(kind)
        .content(content.collect())
        .into()
}

pub fn options(approval: &Approval) -> Vec<((&'static str, Answer), PermissionOption)> {
    let option =
        |id, name: &str, kind, answer| ((id, answer), PermissionOption::new(id, name, kind));
    let always = approval.for_good().map(|(answer, covered)| {
        option(
            "always",
            &format!("Always allow `{covered}` in {}", approval.scope()),
            PermissionOptionKind::AllowAlways,
            answer,
        )
    });
    let allow = [
        option("once", "Allow", PermissionOptionKind::AllowOnce, Answer::Accept),
        option(
            "session",
            &format!("Allow in this thread: {}", approval.session_reach),
            PermissionOptionKind::AllowAlways,
            Answer::AcceptForSession,
        ),
    ];
    allow
        .into_iter()
        .chain(always)
        .chain([option("decline", "Decline", PermissionOptionKind::RejectOnce, Answer::Decline)])
        .collect()
}

pub fn questions(approval: &Approval) -> String {
    let options = |question: &crate::history::Question| {
        question
            .options
            .iter()
            .map(|option| format!("\n- {}: {}", option.label, option.description))
            .collect::<String>()
    };
    let asker = approval.agent().map(|agent| format!("\n\nSub-agent {agent} asks:"));
    let asked = approval
        .questions
        .iter()
        .map(|question| format!("\n\n{}{}", question.question, options(question)));
    asker.into_iter().chain(asked).collect()
}

pub fn plan(steps: Vec<PlanStep>) -> Plan {
    let entry = |step: PlanStep| {
        let status = match step.status {
            StepStatus::Completed => PlanEntryStatus::Completed,
            StepStatus::InProgress => PlanEntryStatus::InProgress,
            StepStatus::Pending => PlanEntryStatus::Pending,
        };
        PlanEntry::new(step.step, PlanEntryPriority::Medium, status)
    };
    Plan::new(steps.into_iter().map(entry).collect())
}
