//! How costs grow: `cargo bench --bench scale [-- WORKLOAD…]`. Each workload runs at one size and
//! at ten times that size, in a process of its own, with every sync on.

mod measure;
mod waiting;
mod workloads;

use std::{env, process::Command};

const SIZES: [(&str, usize); 10] = [
    ("steps", 1000),
    ("stored", 10_000),
    ("history", 500),
    ("in-flight", 100),
    ("subscribers", 20),
    ("workflows", 10_000),
    ("replay", 2000),
    ("schedules", 1000),
    ("sleeping", 1000),
    ("soak", 10_000),
];

fn figures(name: &str, size: usize) -> Vec<(String, f64)> {
    let output = Command::new(env::current_exe().unwrap())
        .args(["--alone", name, &size.to_string()])
        .output()
        .unwrap();
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn main() {
    selvedge::sandbox_hook();
    let wanted: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [flag, name, size] = &wanted[..]
        && flag == "--alone"
    {
        let figures = tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(workloads::run(name, size.parse().unwrap()));
        return println!("{}", serde_json::json!(figures));
    }
    if let [flag, folder] = &wanted[..]
        && flag == "--restart"
    {
        let figures =
            tokio::runtime::Runtime::new().unwrap().block_on(waiting::restart(folder.as_ref()));
        return println!("{}", serde_json::json!(figures));
    }
    for (name, size) in SIZES
        .into_iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
    {
        println!("{name:44}{size:>10}{:>10}{:>8}", size * 10, "ratio");
        for ((figure, small), (_, large)) in
            figures(name, size).into_iter().zip(figures(name, size * 10))
        {
            let ratio = if small > 0.0 { format!("{:.2}", large / small) } else { String::new() };
            println!("  {figure:42}{small:10.2}{large:10.2}{ratio:>8}");
        }
    }
}
