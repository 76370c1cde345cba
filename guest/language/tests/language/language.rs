//! The parser, the words and the numbers.

use peakrig_language::Reading;
use peakrig_language::script::{Variables, evaluate, fill, parse};
use proptest::prelude::*;

use crate::{check, seeded};

fn texts(steps: &str) -> Vec<String> {
    check(steps).unwrap().steps.into_iter().map(|step| step.text).collect()
}

#[test]
fn loops_definitions_and_tables_unroll() {
    let steps = "define d x\nread @x/@{x}y => 1\nend\nfor a in 1 2\nfor b in p\nuse d @a@b\nend\nend";
    assert_eq!(texts(steps), ["read 1p/1py", "read 2p/2py"]);
    let table = "table f key from 7\n| a \"b c\" => EINVAL";
    assert_eq!(texts(table), ["write f 7", "set f a key", "write f 7", "set f \"b c\" key"]);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (steps, mistake) in [
        ("read \"a => 1", "t:4: a quote is not closed"),
        ("read a as before\nread $befor => 1", "t:5: unknown variable `befor`; did you mean `before`?"),
        ("read a => = $pages", "t:4: unknown variable `pages`; did you mean `page`?"),
        ("p: ping => ok", "t:4: unknown worker `p`; none is defined"),
        ("spawn init\nfate inti => ?", "t:5: unknown worker `inti`; did you mean `init`?"),
        ("wirte a 1 => ok", "t:4: unknown verb `wirte`; did you mean `write`?"),
        ("contollers pids", "t:4: unknown verb `contollers`; did you mean `controllers`?"),
        ("until given read a => 1", "t:4: `given` is out of place"),
        ("write a => ok", "t:4: `write` has too few or too many words; write `write FILE TEXT`"),
        ("spawn p into a", "t:4: unknown word `into`; did you mean `in`?"),
        ("spawn p\nsignal p KILL", "t:5: `p` is no number; did you mean `$p`?"),
        ("spawn p\nsignal $p STPO", "t:5: unknown signal `STPO`; did you mean `STOP`?"),
        ("spawn p\np: unshare user mnt", "t:5: unknown word `mnt`; did you mean `mount`?"),
        ("alloc m 4MB", "t:4: `4MB` is no number"),
        ("chmod a 0999", "t:4: `0999` is no octal mode"),
        ("ping => ok", "t:4: only a worker can `ping`"),
        ("spawn p\np: reap p", "t:5: only the probe can `reap`"),
        ("spawn p\nstart p: spawn q", "t:5: a worker cannot be made with `start`"),
        ("rmdir a => EBUSSY", "t:4: unknown errno `EBUSSY`; did you mean `EBUSY`?"),
        ("controllers memroy", "t:4: unknown controller `memroy`; did you mean `memory`?"),
        ("needs disc", "t:4: unknown need `disc`; did you mean `disk`?"),
        ("guest numa=17", "t:4: write `guest cpus=N`, with N from 1 to 128, or `guest numa=N`"),
        ("guest", "t:4: write `guest cpus=N`"),
        ("guest cpus=0", "t:4: write `guest cpus=N`"),
        ("define setup\nend\nuse set-up", "t:6: unknown definition `set-up`; did you mean `setup`?"),
        ("define d path\nend\nuse d", "t:6: `d` has too few or too many words; write `use d PATH`"),
        ("end", "t:4: this `end` closes no"),
        ("read a => two words", "t:4: `two words` is no test"),
        ("read a => > 1+", "t:4: 1+ does not give a number"),
        ("read a =>", "t:4: `` is no test"),
        ("read \"\\q\" => 1", "t:4: \"\\q\" has an unknown escape"),
        ("read a as page => 1", "t:4: $page is the host's"),
        ("until read a", "t:4: `until` needs an expectation"),
        ("given read a", "t:4: `require` and `given` need `=>`"),
        ("for a in 1", "t:4: this has no `end`"),
        ("| 1 => 1", "t:4: this row follows no `table FILE`"),
        ("read a => 1\ncheck d", "t:5: d needs a `section`, and a comment"),
        ("read a => 1\n# Again.\ncheck c\nread a => 1", "t:6: there are two checks c"),
        ("read a", "t:3: c neither judges nor observes anything"),
        ("define d\nuse d\nend\nuse d", "t:5: a file may unroll to at most"),
    ] {
        let error = check(steps).unwrap_err();
        assert!(error.starts_with(mistake), "{steps}: {error}");
    }
}

#[test]
fn a_file_that_unrolls_without_bound_is_refused() {
    for body in ["", "read a => 1\n"] {
        let steps = format!("{}{body}{}", "for a in 0 1 2 3 4 5 6 7 8 9\n".repeat(12), "end\n".repeat(12));
        assert!(check(&steps).unwrap_err().contains("may unroll to at most"));
    }
    let many = |word: &str| word.repeat(4000);
    let wide = format!("for a in {}\n{}end", many("x"), format!("value {}\n", many("@a")).repeat(100));
    let skipped = format!("for a in {}\nfor b in\n{}end\nend", many("x "), many("read a => 1\n"));
    for steps in [wide, skipped] {
        assert!(check(&steps).unwrap_err().contains("may unroll to at most"));
    }
    let rows = format!("table f\n{}", format!("| {}=> 1\n", many("x ")).repeat(30));
    assert!(check(&rows).unwrap_err().contains("at most 100000 steps"));
}

#[test]
fn files_as_editors_save_them_read_the_same() {
    let text = "section A title\n# A promise.\ncheck c\n  for x in 1 2\n    write f @x => has \"a\" b\n  end\n";
    let plain = parse(&[("t", text)]).unwrap();
    for saved in [text.replace('\n', "\r\n"), format!("\u{feff}{text}"), text.replace(' ', "\t")] {
        assert_eq!(parse(&[("t", &saved)]).unwrap(), plain, "{saved:?}");
    }
}

#[test]
fn like_takes_braces_and_brackets_as_text() {
    let step = &check("read a => like \"[mq] {a,b}*\"").unwrap().steps[0];
    let holds = |text: &str| step.holds(&Reading::Value(text.to_owned()), &Variables::new());
    assert!(holds("[mq] {a,b} none") && !holds("m a"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_text_makes_the_parser_panic(words in prop::collection::vec(prop::sample::select(&[
        "\n", "\n", "\n", "read", "spawn", "p", "p:", "=>", "=>", "?", "|", "or", "and", "not", "has", "between", ">", "as", "until",
        "unless", "given", "start", "table", "from", "for", "in", "end", "define", "use", "@p", "$p", "$(", "${", "$", ")", "1/0", "\"",
        "\"\\", "\"\\xé\"", "é", "needs", "memory=-1", "signal", "mkdir", "guest", "\t",
    ][..]), 0..24)) {
        let text = format!("section S\n# Promise.\ncheck c\n{}", words.join(" "));
        if let Err(error) = parse(&[("t", &text)]) {
            prop_assert!(error.to_string().starts_with("t:"));
        }
    }

    #[test]
    fn any_ascii_text_can_be_quoted(text in "[\\x00-\\x7f]{0,12}") {
        let escape = |letter: char| match letter {
            '"' | '\\' | '$' => format!("\\{letter}"),
            ' '..='~' => letter.to_string(),
            _ => format!("\\x{:02x}", letter as u8),
        };
        let check = check(&format!("write f \"{}\" => ok", text.chars().map(escape).collect::<String>())).unwrap();
        prop_assert_eq!(fill(&check.steps[0].words[1], &Variables::new()), Ok(text));
    }

    #[test]
    fn numbers_follow_the_usual_rules(a: i64, b in 0..1000_i128, c in 1..1000_i128) {
        let variables = Variables::from([("a".to_owned(), a.to_string())]);
        let a = i128::from(a);
        prop_assert_eq!(evaluate(&format!("$a-{b}-{c}K*2"), &variables), Ok(a - b - c * 2048));
        prop_assert_eq!(evaluate(&format!("-($a+{b}M)/{c}%7"), &variables), Ok(-(a + (b << 20)) / c % 7));
        prop_assert_eq!(fill(&format!("x$($a*{b})y${{a}}z"), &variables), Ok(format!("x{}y{a}z", a * b)));
    }
}
