use anyhow::Result;

use crate::{
    cli::ui::{
        flags::{Format, Named},
        names,
        render::Styles,
        terminal::{note, say, say_json, shown},
        text::{brief, count, short},
    },
    client::Client,
    history::CallOrigin,
    protocol::{Receipt, method, params::PagedOfThread},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    format: Format,
}

pub async fn run(client: &mut Client, Args { named, format }: Args) -> Result<()> {
    let id = names::thread(client, &named.thread).await?;
    let receipts = client
        .list(
            method::ReceiptsList,
            PagedOfThread { thread_id: id, ..Default::default() },
            usize::MAX,
        )
        .await?;
    if receipts.is_empty() {
        note("No call of this thread has ended yet.");
    }
    receipts.iter().try_for_each(|receipt| {
        if format.json { say_json(receipt) } else { say(render(&Styles::stdout(), receipt)) }
    })
}

pub fn render(styles: &Styles, receipt: &Receipt) -> String {
    let time = jiff::Timestamp::from_millisecond(receipt.started_at_ms as i64)
        .map(|at| at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string());
    let whose = match receipt.origin {
        CallOrigin::Model => format!("of turn {}", short(receipt.turn_id)),
        origin => format!("by the {}", shown(&origin)),
    };
    let owner = format!("call {} {whose}, {}", short(receipt.item_id), time.unwrap_or_default());
    let governor = match (receipt.allowed, receipt.decided_by) {
        (Some(allowed), Some(by)) => {
            let asked =
                receipt.permission.map(|mode| format!("asked for {mode}; ")).unwrap_or_default();
            format!(
                "{asked}{} ({}): {}",
                if allowed { "allowed" } else { "not allowed" },
                shown(&by),
                receipt.reason.as_deref().unwrap_or_default()
            )
        }
        _ => "no verdict".into(),
    };
    let confinement =
        receipt.enforced.as_ref().map(|enforced| format!("sandbox: {}", shown(&enforced.tier)));
    let gaps = receipt
        .enforced
        .iter()
        .flat_map(|enforced| &enforced.gaps)
        .map(|gap| format!("gap: {gap}"));
    let output = receipt.output_digest.as_ref().map(|digest| {
        format!("output: {}, digest {digest:.16}", count(receipt.output_bytes as usize, "byte"))
    });
    let files = receipt.files.iter().map(|file| format!("file: {}", file.display()));
    let hosts = receipt.hosts.iter().map(|traffic| {
        let reached =
            format!("{} sent, {} received", count(traffic.sent as usize, "byte"), traffic.received);
        match (&traffic.refused, traffic.connections) {
            (None, _) => format!("host: {}, {reached}", traffic.host),
            (Some(_), 0) => format!("host: {}, refused", traffic.host),
            (Some(_), _) => format!("host: {}, refused after {reached}", traffic.host),
        }
    });
    let more: String = confinement
        .into_iter()
        .chain(gaps)
        .chain(output)
        .chain(files)
        .chain(hosts)
        .map(|line| format!("\n            {}", brief(&line, 400)))
        .collect();
    let [heading, governor, particulars] = [
        format!(
            "{}  {}",
            crate::protocol::plain_title(&receipt.tool).unwrap_or(&receipt.tool),
            receipt.summary
        ),
        governor,
        receipt.particulars(),
    ]
    .map(|text| brief(&text, 400));
    let [a, b, c] = ["owner   ", "governor", "executor"].map(|role| styles.on(role).dim());
    format!(
        "{}\n  {a}  {owner}\n  {b}  {governor}\n  {c}  {} {particulars}{more}",
        styles.on(heading).bold(),
        styles.outcome(receipt.outcome)
    )
}
