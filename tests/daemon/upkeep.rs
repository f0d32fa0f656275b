//! A daemon that runs for months leaves nothing behind, and says what holds work up.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use crate::rig::*;

const SERVER: &str = r#"echo $$ > pid; read -r line
id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
echo '{"jsonrpc":"2.0","id":'$id',"error":{"code":-32601,"message":"no"}}'
trap '' TERM; while :; do sleep 1; done"#;

#[test]
fn an_mcp_server_that_ignores_its_stdin_ends_with_a_killed_daemon() {
    let mut rig = Rig::new();
    rig.write("server.sh", SERVER);
    rig.configure("[mcp_servers.deaf]\ncommand = 'sh'\nargs = ['server.sh']");
    rig.start().thread(json!({})).submit(&[]);
    let process = format!("/proc/{}/cwd", rig.await_file("pid").trim());
    assert!(Path::new(&process).exists());
    rig.kill();
    eventually("the server has ended", || (!Path::new(&process).exists()).then_some(()));
}

#[test]
fn a_schedule_that_an_approval_holds_up_says_so() {
    let mut rig = Rig::new();
    rig.start();
    rig.cli(&["schedule", "add", "--every", "1s", &script(&[escalated("deploy")])]);
    eventually("the list says why", || {
        rig.cli(&["schedule", "list"]).contains("needs you").then_some(())
    });
}

#[test]
fn a_schedule_whose_folder_is_gone_calls_no_model() {
    let mut rig = Rig::new();
    rig.start();
    rig.write("part/file", "");
    rig.cli(&["schedule", "add", "--every", "1h", "--name", "look", "-C", "part", "look"]);
    rig.sh("rm -r part");
    let run = rig.cli(&["schedule", "run", "look"]);
    assert_eq!(rig.exit_status(&["wait", run.trim()]), 3);
    assert_eq!(rig.model.requests().len(), 0);
}

#[test]
fn a_restart_goes_through_systemd_when_the_daemon_is_its_unit() {
    let mut rig = Rig::new();
    rig.start();
    let fake =
        format!("#!/bin/sh\ncase $2 in show) echo {};; *) echo \"$@\" > asked;; esac\n", rig.pid());
    rig.write("bin/systemctl", fake);
    fs::set_permissions(rig.work.join("bin/systemctl"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}/bin:{}", rig.work.display(), std::env::var("PATH").unwrap());
    assert!(rig.command(&["daemon", "restart"]).env("PATH", path).status().unwrap().success());
    assert_eq!(rig.read("asked"), "--user restart selvedge.service\n");
}

#[test]
fn a_hook_reads_the_conversation_at_its_transcript_path() {
    let mut rig = Rig::new();
    let hook = r#"cat "$(sed 's/.*"transcript_path":"\([^"]*\)".*/\1/')" > seen"#;
    rig.configure(&format!("[[hooks.Stop]]\nhooks = [{{ type = 'command', command = {hook:?} }}]"));
    rig.start().thread(json!({})).run(&[say("the last word")]);
    has(rig.read("seen"), "the last word");
}
