use std::{
    fs::{self, File},
    io::Write,
    path::Path,
    time::Instant,
};

pub async fn milliseconds(work: impl Future) -> f64 {
    let began = Instant::now();
    let _kept_until_measured = work.await;
    began.elapsed().as_secs_f64() * 1000.0
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The mean time to append a small record to a file and sync it.
pub async fn bare_append_ms(folder: &Path, times: usize) -> f64 {
    let mut file = File::options().create(true).append(true).open(folder.join("bare")).unwrap();
    milliseconds(async {
        (0..times).for_each(|_| file.write_all(&[7; 256]).and_then(|()| file.sync_data()).unwrap())
    })
    .await
        / times as f64
}

pub fn heap_kib() -> f64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")?.parse().ok())
        .unwrap()
}

pub fn entries(folder: impl AsRef<Path>) -> f64 {
    fs::read_dir(folder).unwrap().count() as f64
}

/// Dead ones that nobody has waited for count too.
pub fn descendants(process: &str) -> f64 {
    let tasks = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String =
        tasks.filter_map(|task| fs::read_to_string(task.path().join("children")).ok()).collect();
    children.split_whitespace().map(|child| 1.0 + descendants(child)).sum()
}
