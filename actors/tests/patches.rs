//! What a patch does to a file's bytes.

use proptest::{prelude::*, test_runner::RngSeed};
use selvedge_actors::patch::{Operation, parse, replace, update};

fn patched(file: &[u8], hunks: &str) -> Result<Vec<u8>, String> {
    match &parse(&format!("*** Begin Patch\n*** Update File: f\n{hunks}*** End Patch\n"))?[..] {
        [Operation::Update(_, None, hunks)] => update(file, hunks),
        other => panic!("{other:?}"),
    }
}

#[derive(Debug, Clone)]
struct Saved {
    mark: &'static str,
    line_end: &'static str,
    last_newline: bool,
    utf16: bool,
}

impl Saved {
    fn bytes(&self, lines: &[String]) -> Vec<u8> {
        let text = lines.join(self.line_end) + if self.last_newline { self.line_end } else { "" };
        if self.utf16 {
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else {
            format!("{}{text}", self.mark).into()
        }
    }
}

fn saved() -> impl Strategy<Value = Saved> {
    let [marks, line_ends] = [&["", "\u{feff}"][..], &["\n", "\r\n"]].map(prop::sample::select);
    (marks, line_ends, any::<[bool; 2]>()).prop_map(|(mark, line_end, [last_newline, utf16])| {
        Saved { mark, line_end, last_newline, utf16 }
    })
}

fn distinct_lines() -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec("[ \t]{0,3}[a-zé語+@*-]{0,8}", 3..20).prop_map(|lines| {
        lines.iter().zip(0..).map(|(line, number)| format!("{line}#{number}")).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_patch_changes_its_lines_and_no_other_byte(
        lines in distinct_lines(), saved in saved(), at: prop::sample::Index, added in prop::collection::vec("[a-z語 ]{1,8}", 0..3), drift in "[ \t]{0,2}",
    ) {
        let at = at.index(lines.len());
        let context = |lines: &[String]| lines.iter().map(|line| format!(" {drift}{line}{drift}\n")).collect::<String>();
        let additions: String = added.iter().map(|line| format!("+{line}\n")).collect();
        let hunk = format!("@@\n{}-{}\n{additions}{}", context(&lines[at.saturating_sub(2)..at]), lines[at], context(&lines[at + 1..lines.len().min(at + 3)]));
        let expected = [&lines[..at], &added, &lines[at + 1..]].concat();
        prop_assert_eq!(patched(&saved.bytes(&lines), &hunk), Ok(saved.bytes(&expected)));
    }

    #[test]
    fn an_exact_edit_changes_its_string_and_no_other_byte(mut lines in distinct_lines(), saved in saved()) {
        let edited = replace(&saved.bytes(&lines), &format!("#0\n{}", lines[1]), "!\nnew", false);
        (lines[0], lines[1]) = (lines[0].replace("#0", "!"), "new".into());
        prop_assert_eq!(edited, Ok(saved.bytes(&lines)));
    }

    #[test]
    fn an_added_file_has_exactly_its_lines(lines in prop::collection::vec("[ -~]{0,20}", 1..10), line_end in "\r?\n") {
        let body: String = lines.iter().map(|line| format!("+{line}\n")).collect();
        let patch = format!("*** Begin Patch\n*** Add File: a b.txt\n{body}*** End Patch\n").replace('\n', &line_end);
        prop_assert_eq!(parse(&patch), Ok(vec![Operation::Add("a b.txt".into(), lines.join("\n") + "\n")]));
    }

    #[test]
    fn a_patch_that_is_cut_short_is_refused(cut in 0..75usize) {
        let patch = "*** Begin Patch\n*** Update File: f\n@@\n-one\n+two\n*** Delete File: g\n*** End Patch";
        prop_assert!(parse(&patch[..cut]).is_err());
    }
}

#[test]
fn a_failure_names_its_hunk_and_the_line_that_is_missing() {
    let error = patched(b"a\nb\n", "@@\n-a\n+A\n@@\n-absent\n+x\n").unwrap_err();
    assert!(error.contains("hunk 2") && error.contains("absent"), "{error}");
}

#[test]
fn bytes_that_are_not_utf8_and_mixed_line_ends_stay() {
    assert_eq!(
        patched(b"caf\xe9\r\nold\nend\r\n", "@@\n-old\n+new\n").unwrap(),
        b"caf\xe9\r\nnew\nend\r\n"
    );
}

#[test]
fn an_ambiguous_exact_edit_is_refused() {
    assert!(replace(b"x x", "x", "y", false).is_err());
    assert_eq!(replace(b"x x", "x", "y", true).unwrap(), b"y y");
}
