//! The log on a real disk.

use std::{fs, path::Path};

use selvedge_storage::{Batch, Error, Lease, Log, Order, Scan, StreamId, Table, codec};

const A: StreamId = StreamId([1; 16]);
const B: StreamId = StreamId([2; 16]);

async fn append(log: &Log, lease: &Lease, seq: u64, text: &str) -> Result<(), Error> {
    let mut batch = Batch::new(lease);
    batch.append(seq, &text)?;
    log.commit(batch, ()).await.map(drop)
}

fn texts(log: &Log, stream: StreamId) -> Vec<String> {
    let records = log.records_after(stream, 0).unwrap();
    records.into_iter().map(|(_, text)| text).collect()
}

/// Ten records of A, then ten of B.
async fn filled(folder: &Path) {
    let log = Log::open(folder).unwrap();
    for stream in [A, B] {
        let lease = log.lease(stream).await.unwrap();
        for seq in 1..=10 {
            append(&log, &lease, seq, &format!("record {seq} {}", "x".repeat(400))).await.unwrap();
        }
    }
}

#[test]
fn the_encoding_is_fixed() {
    assert_eq!(
        codec::encode(&(300u64, "hi", Some(true))).unwrap(),
        [3, 251, 44, 1, 2, 104, 105, 1, 1]
    );
    assert!(matches!(codec::decode::<u8>(&[4, 0]), Err(Error::NewerFormat(_))));
    assert!(codec::decode::<String>(&[1, 253, 255, 255, 255, 255, 255, 255, 255, 127]).is_err());
}

#[tokio::test]
async fn a_stale_epoch_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let log = Log::open(folder.path()).unwrap();
    let old = log.lease(A).await.unwrap();
    let new = log.lease(A).await.unwrap();
    append(&log, &new, 1, "new").await.unwrap();
    assert!(matches!(append(&log, &old, 1, "old").await, Err(Error::Stale)));
    assert_eq!(texts(&log, A), ["new"]);
}

#[tokio::test]
async fn a_store_has_one_owner_and_a_newer_one_is_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let log = Log::open(folder.path()).unwrap();
    assert!(matches!(Log::open(folder.path()), Err(Error::Locked(_))));
    log.close();
    fs::write(folder.path().join("format"), "4\n").unwrap();
    let journal = || fs::metadata(folder.path().join("db/0.jnl")).unwrap().modified().unwrap();
    let before = journal();
    assert!(matches!(Log::open(folder.path()), Err(Error::NewerFormat(_))));
    assert_eq!(journal(), before);
}

#[tokio::test]
async fn a_blob_lives_as_long_as_its_last_holder() {
    let folder = tempfile::tempdir().unwrap();
    let log = Log::open(folder.path()).unwrap();
    let leases = [log.lease(A).await.unwrap(), log.lease(B).await.unwrap()];
    for lease in &leases {
        let mut batch = Batch::new(lease);
        batch.put_blob(b"shared".to_vec());
        log.commit(batch, ()).await.unwrap();
    }
    for (lease, survives) in leases.iter().zip([true, false]) {
        let mut batch = Batch::new(lease);
        batch.erase_stream();
        log.commit(batch, ()).await.unwrap();
        assert_eq!(log.blob(blake3::hash(b"shared")).is_ok(), survives);
    }
}

#[tokio::test]
async fn scans_stay_under_their_prefix() {
    let folder = tempfile::tempdir().unwrap();
    let log = Log::open(folder.path()).unwrap();
    let lease = log.lease(A).await.unwrap();
    let mut batch = Batch::new(&lease);
    for key in ["a1", "b1", "b2", "b3", "c1"] {
        batch.put(Table(0), key.as_bytes(), &key).unwrap();
    }
    log.commit(batch, ()).await.unwrap();
    for (order, wanted) in [(Order::Ascending, ["b2", "b3"]), (Order::Descending, ["b2", "b1"])] {
        let found =
            log.scan::<String>(Table(0), Scan { from: Some(b"2"), order, ..Scan::all(b"b") });
        assert_eq!(found.unwrap().into_iter().map(|entry| entry.1).collect::<Vec<_>>(), wanted);
    }
}

#[tokio::test]
async fn writes_go_on_in_order_after_the_journal_is_emptied() {
    let folder = tempfile::tempdir().unwrap();
    for round in ["first", "second", "third"] {
        let log = Log::open(folder.path()).unwrap();
        let lease = log.lease(A).await.unwrap();
        append(&log, &lease, 1, round).await.unwrap();
        log.compact().unwrap();
        assert_eq!(fs::metadata(folder.path().join("db/0.jnl")).unwrap().len(), 0);
        append(&log, &lease, 2, round).await.unwrap();
        log.close();
        assert_eq!(texts(&Log::open(folder.path()).unwrap(), A), [round, round]);
    }
}

#[tokio::test]
async fn a_damaged_journal_opens_whole_or_is_reported_and_can_be_salvaged() {
    type Harm = Box<dyn Fn(&mut Vec<u8>)>;
    let mut harms: Vec<Harm> = vec![
        Box::new(|journal| journal[6000..6512].fill(0)),
        Box::new(|journal| journal.truncate(6000)),
        Box::new(Vec::clear),
    ];
    harms.extend(
        (6000..6600)
            .step_by(13)
            .map(|at| Box::new(move |journal: &mut Vec<u8>| journal[at] ^= 0x55) as Harm),
    );
    let mut reported = 0;
    for harm in harms {
        let folder = tempfile::tempdir().unwrap();
        filled(folder.path()).await;
        let path = folder.path().join("db/0.jnl");
        let mut journal = fs::read(&path).unwrap();
        harm(&mut journal);
        match journal.is_empty() {
            true => fs::remove_file(&path).unwrap(),
            false => fs::write(&path, &journal).unwrap(),
        }
        if let Ok(log) = Log::open(folder.path()) {
            assert_eq!(texts(&log, B).len(), 10, "silently shortened");
            continue;
        }
        reported += 1;
        assert!(matches!(Log::open(folder.path()), Err(Error::Damaged(_))), "reported only once");
        let damage = Log::salvage(folder.path()).unwrap().unwrap();
        assert!(damage.streams.contains(&B));
        assert_eq!(fs::read(damage.evidence.join("0.jnl")).unwrap_or_default(), journal);
        let log = Log::open(folder.path()).unwrap();
        assert!(log.in_doubt().unwrap());
        assert_eq!(texts(&log, A).len() == 10, !damage.streams.contains(&A));
    }
    assert!(reported > 3);
}

#[tokio::test]
async fn a_restored_backup_is_in_doubt() {
    let root = tempfile::tempdir().unwrap();
    let store = root.path().join("store");
    let backup = root.path().join("backup");
    filled(&store).await;
    let log = Log::open(&store).unwrap();
    log.export(&backup).unwrap();
    append(&log, &log.lease(A).await.unwrap(), 11, "later").await.unwrap();
    assert!(!log.in_doubt().unwrap());
    log.close();
    let old = Log::restore(&backup, &store).unwrap();
    let log = Log::open(&store).unwrap();
    assert_eq!((texts(&log, A).len(), log.in_doubt().unwrap()), (10, true));
    assert_eq!(texts(&Log::open(&old).unwrap(), A).len(), 11);
}

#[tokio::test]
async fn a_reader_sees_a_batch_whole_or_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let log = Log::open(folder.path()).unwrap();
    let lease = log.lease(A).await.unwrap();
    let reader = log.clone();
    let reading = std::thread::spawn(move || {
        let mut last = 0;
        while last < 20_000 {
            last = reader.get(Table(1), b"last").unwrap().unwrap_or(0);
            assert!(
                last == 0 || reader.record::<u64>(A, last).unwrap().is_some(),
                "the index is ahead of the records"
            );
        }
    });
    for last in (500..=20_000).step_by(500) {
        let mut batch = Batch::new(&lease);
        (last - 499..=last).for_each(|seq| batch.append(seq, &seq).unwrap());
        batch.put(Table(1), b"last", &last).unwrap();
        log.commit(batch, ()).await.unwrap();
    }
    reading.join().unwrap();
}
