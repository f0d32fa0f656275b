//! `selvedge agents`.

use crate::{client::Client, protocol::Thread};
use anyhow::Result;

use crate::cli::ui::{
    names,
    render::Styles,
    terminal::say,
    text::{brief, count, short},
};

pub async fn run(client: &mut Client, name: &str) -> Result<()> {
    let id = names::thread(client, name).await?;
    let root = client.thread(id).await?.session_id;
    let all = client.descendants(root).await?;
    draw(&client.thread(root).await?, &all, "", "")
}

fn draw(agent: &Thread, all: &[Thread], branch: &str, indent: &str) -> Result<()> {
    let styles = Styles::stdout();
    let role =
        agent.agent_role.as_ref().map(|role| format!("[{}] ", brief(role, 20))).unwrap_or_default();
    let children: Vec<_> =
        all.iter().filter(|child| child.parent_thread_id == Some(agent.id)).collect();
    say(format_args!(
        "{branch}{}  {}  {}  {role}{}{}",
        short(agent.id),
        styles.state(&agent.activity),
        styles.on(count(agent.total_tokens as usize, "token")).dim(),
        brief(agent.title(), 60),
        if agent.closed { "  (closed)".into() } else { styles.detail(&agent.activity, 60) }
    ))?;
    for approval in
        agent.pending_approvals.iter().filter(|approval| approval.agent_thread_id.is_none())
    {
        let words = format!("? {}  {}", short(approval.approval_id), brief(&approval.title(), 70));
        say(format_args!(
            "{indent}{}{}",
            if children.is_empty() { "   " } else { "│  " },
            styles.on(words).yellow()
        ))?;
    }
    children.iter().zip(1..).try_for_each(|(child, number)| {
        let (twig, line) =
            if number == children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        draw(child, all, &format!("{indent}{twig}"), &format!("{indent}{line}"))
    })
}
