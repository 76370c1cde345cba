//! What follows `=>`, and how a reading compares with it.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt;

use super::{Variables, evaluate, fill};
use crate::{Reading, unknown};

/// The names that the probe gives. Of two names for one number, it gives only one.
const ERRNOS: &str = "\
    E2BIG EACCES EADDRINUSE EADDRNOTAVAIL EADV EAFNOSUPPORT EAGAIN EALREADY EBADE EBADF EBADFD EBADMSG EBADR EBADRQC \
    EBADSLT EBFONT EBUSY ECANCELED ECHILD ECHRNG ECOMM ECONNABORTED ECONNREFUSED ECONNRESET EDEADLK EDESTADDRREQ \
    EDOM EDOTDOT EDQUOT EEXIST EFAULT EFBIG EHOSTDOWN EHOSTUNREACH EHWPOISON EIDRM EILSEQ EINPROGRESS EINTR EINVAL \
    EIO EISCONN EISDIR EISNAM EKEYEXPIRED EKEYREJECTED EKEYREVOKED EL2HLT EL2NSYNC EL3HLT EL3RST ELIBACC ELIBBAD \
    ELIBEXEC ELIBMAX ELIBSCN ELNRNG ELOOP EMEDIUMTYPE EMFILE EMLINK EMSGSIZE EMULTIHOP ENAMETOOLONG ENAVAIL ENETDOWN \
    ENETRESET ENETUNREACH ENFILE ENOANO ENOBUFS ENOCSI ENODATA ENODEV ENOENT ENOEXEC ENOKEY ENOLCK ENOLINK ENOMEDIUM \
    ENOMEM ENOMSG ENONET ENOPKG ENOPROTOOPT ENOSPC ENOSR ENOSTR ENOSYS ENOTBLK ENOTCONN ENOTDIR ENOTEMPTY ENOTNAM \
    ENOTRECOVERABLE ENOTSOCK ENOTTY ENOTUNIQ ENXIO EOPNOTSUPP EOVERFLOW EOWNERDEAD EPERM EPFNOSUPPORT EPIPE EPROTO \
    EPROTONOSUPPORT EPROTOTYPE ERANGE EREMCHG EREMOTE EREMOTEIO ERESTART ERFKILL EROFS ESHUTDOWN ESOCKTNOSUPPORT \
    ESPIPE ESRCH ESRMNT ESTALE ESTRPIPE ETIME ETIMEDOUT ETOOMANYREFS ETXTBSY EUCLEAN EUNATCH EUSERS EXDEV EXFULL \
    DEAD SILENT";

#[derive(Clone, Debug, PartialEq)]
pub struct Expectation {
    pub sides: Vec<Side>,
}

/// One side of a `|`. It holds if all the tests of any group do.
#[derive(Clone, Debug, PartialEq)]
pub struct Side {
    pub text: String,
    pub groups: Vec<Vec<Test>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Ok,
    Errno(String),
    Is(String),
    Has(Vec<String>),
    Lacks(Vec<String>),
    Words(Vec<String>),
    /// `*` is any text and `?` any letter. This is no glob: brackets and braces are text, as the kernel prints them.
    Like(String),
    Relation(&'static [Ordering], String),
    Not(Box<Test>, String),
}

/// How a reading differs, or `None` if it speaks for itself.
type ValueDifference = Option<String>;

impl Expectation {
    pub(super) fn parse(words: &[&str]) -> Result<Expectation, String> {
        let group = |words: &[&str]| -> Result<Vec<Test>, String> {
            let mut tests = Vec::new();
            for words in words.split(|word| *word == "and") {
                match words {
                    ["between", low, high] => tests.extend([Test::parse(&[">=", low])?, Test::parse(&["<=", high])?]),
                    _ => tests.push(Test::parse(words)?),
                }
            }
            Ok(tests)
        };
        let side = |words: &[&str]| -> Result<Side, String> {
            let groups = words.split(|word| *word == "or").map(group).collect::<Result<_, _>>()?;
            Ok(Side { text: words.join(" "), groups })
        };
        Ok(Expectation { sides: words.split(|word| *word == "|").map(side).collect::<Result<_, _>>()? })
    }

    fn tests(&self) -> impl Iterator<Item = &Test> {
        self.sides.iter().flat_map(|side| side.groups.iter().flatten())
    }

    /// Whether this errno is named.
    pub fn names(&self, errno: &str) -> bool {
        self.tests().any(|test| matches!(test, Test::Errno(name) if name == errno))
    }

    /// Whether it tells only success from failure, or one errno from another.
    pub(crate) fn is_about_errnos(&self) -> bool {
        self.tests().any(|test| matches!(test.bare(), Test::Ok | Test::Errno(_)))
    }

    pub(crate) fn is_about_numbers(&self) -> bool {
        self.tests().all(|test| matches!(test.bare(), Test::Relation(..)))
    }

    /// The readings that its tests name, and their neighbours.
    pub(crate) fn edges(&self, variables: &Variables) -> Vec<Reading> {
        let text = |word: &String| fill(word, variables).unwrap_or_default();
        let (mut values, mut errnos, mut wanted) = (Vec::new(), Vec::new(), Vec::new());
        for test in self.tests() {
            match test.bare() {
                Test::Errno(name) => errnos.push(Reading::Errno(name.clone())),
                Test::Is(word) => values.push(text(word)),
                Test::Like(pattern) => values.extend(["", "1"].map(|any| text(pattern).replace('*', any))),
                Test::Has(words) | Test::Lacks(words) | Test::Words(words) => {
                    values.push(words.iter().map(text).collect::<Vec<_>>().join(" "));
                    wanted.extend(values.last().filter(|_| matches!(test, Test::Has(_))).cloned());
                }
                Test::Relation(_, number) => {
                    let number = evaluate(number, variables).unwrap_or_default();
                    values.extend([0, 1, -1].map(|step| number.saturating_add(step).to_string()));
                }
                Test::Ok | Test::Not(..) => {}
            }
        }
        values.push(wanted.join(" "));
        values.into_iter().map(Reading::Value).chain(errnos).collect()
    }

    /// Finds malformed words and numbers, given a value for each variable.
    pub(super) fn rehearse(&self, variables: &Variables) -> Result<(), String> {
        self.tests().try_for_each(|test| test.rehearse(variables))
    }

    /// The side that holds, or else how the reading differs from the first.
    pub fn compare(&self, reading: &Reading, variables: &Variables) -> Result<&str, ValueDifference> {
        let mut first = None;
        for side in &self.sides {
            for group in &side.groups {
                match group.iter().try_for_each(|test| test.compare(reading, variables)) {
                    Ok(()) => return Ok(&side.text),
                    Err(difference) => first = first.or(Some(difference)),
                }
            }
        }
        Err(first.flatten())
    }
}

impl fmt::Display for Expectation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.sides.iter().map(|side| side.text.as_str()).collect::<Vec<_>>().join(" | "))
    }
}

fn is_errno(word: &str) -> bool {
    let capitals = word.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    matches!(word, "DEAD" | "SILENT") || (word.len() > 2 && word.starts_with('E') && capitals)
}

impl Test {
    fn parse(words: &[&str]) -> Result<Test, String> {
        let owned = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect();
        let relation = |allowed, number: &str| Test::Relation(allowed, number.to_owned());
        Ok(match *words {
            ["ok"] => Test::Ok,
            [word] if is_errno(word) && ERRNOS.split(' ').any(|name| name == word) => Test::Errno(word.to_owned()),
            ["ENOTSUP"] => return Err("ENOTSUP goes by the name EOPNOTSUPP".to_owned()),
            ["EWOULDBLOCK"] => return Err("EWOULDBLOCK goes by the name EAGAIN".to_owned()),
            [word] if is_errno(word) => return Err(unknown("errno", word, ERRNOS.split(' '))),
            [word] => Test::Is(word.to_owned()),
            ["has", ref rest @ ..] => Test::Has(owned(rest)),
            ["lacks", ref rest @ ..] => Test::Lacks(owned(rest)),
            ["words", ref rest @ ..] => Test::Words(owned(rest)),
            ["like", pattern] => Test::Like(pattern.to_owned()),
            ["=", number] => relation(&[Equal], number),
            ["!=", number] => relation(&[Less, Greater], number),
            ["<", number] => relation(&[Less], number),
            ["<=", number] => relation(&[Less, Equal], number),
            [">", number] => relation(&[Greater], number),
            [">=", number] => relation(&[Greater, Equal], number),
            ["not", ref rest @ ..] if rest[0] != "not" => Test::Not(Box::new(Test::parse(rest)?), rest.join(" ")),
            _ => return Err(format!("`{}` is no test; text with spaces needs quotes", words.join(" "))),
        })
    }

    /// Without its `not`.
    fn bare(&self) -> &Test {
        if let Test::Not(test, _) = self { test } else { self }
    }

    fn rehearse(&self, variables: &Variables) -> Result<(), String> {
        match self {
            Test::Ok | Test::Errno(_) => Ok(()),
            Test::Is(word) | Test::Like(word) => fill(word, variables).map(drop),
            Test::Has(words) | Test::Lacks(words) | Test::Words(words) => {
                words.iter().try_for_each(|word| fill(word, variables).map(drop))
            }
            Test::Relation(_, number) => evaluate(number, variables).map(drop),
            Test::Not(test, _) => test.rehearse(variables),
        }
    }

    fn compare(&self, reading: &Reading, variables: &Variables) -> Result<(), ValueDifference> {
        let plainly = |holds: bool| if holds { Ok(()) } else { Err(None) };
        let value = match (self, reading) {
            (Test::Errno(name), Reading::Errno(errno)) => return plainly(name == errno),
            (Test::Not(test, _), Reading::Errno(_)) if matches!(**test, Test::Ok | Test::Errno(_)) => {
                return plainly(test.compare(reading, variables).is_err());
            }
            (_, Reading::Errno(_)) => return Err(None),
            (_, Reading::Value(value)) => value,
        };
        // A variable that has no value, or is no number, must not let a negation hold.
        self.rehearse(variables).map_err(Some)?;
        let text = |word: &str| fill(word, variables).unwrap_or_default();
        let has = |word: &str| value.split_whitespace().any(|found| found == text(word));
        let all_but = |prefix: &str, words: &[String], wanted: bool| {
            let wrong: Vec<&str> = words.iter().map(String::as_str).filter(|word| has(word) != wanted).collect();
            if wrong.is_empty() { Ok(()) } else { Err(Some(format!("{prefix} {}", wrong.join(" ")))) }
        };
        match self {
            Test::Ok => Ok(()),
            Test::Errno(_) => Err(None),
            Test::Is(word) if text(word) == *value => Ok(()),
            Test::Is(word) => Err((word.contains('$') && value.parse::<i128>().is_ok()).then(|| format!("not {word}"))),
            Test::Has(words) => all_but("lacks", words, true),
            Test::Lacks(words) => all_but("has", words, false),
            Test::Words(words) => {
                let mut wanted: Vec<String> = words.iter().map(|word| text(word)).collect();
                let mut found: Vec<&str> = value.split_whitespace().collect();
                wanted.sort();
                found.sort();
                plainly(wanted == found)
            }
            Test::Like(pattern) => plainly(is_like(&text(pattern), value)),
            Test::Relation(allowed, number) => {
                let order = value.parse::<i128>().or(Err(None))?.cmp(&evaluate(number, variables).map_err(Some)?);
                let sign = ["<", "=", ">"][(order as i8 + 1) as usize];
                if allowed.contains(&order) { Ok(()) } else { Err(Some(format!("{sign} {number}"))) }
            }
            Test::Not(test, text) => test.compare(reading, variables).map_or(Ok(()), |()| Err(Some(text.clone()))),
        }
    }
}

/// Only `*` and `?` are special, and they match `/` too.
pub fn is_like(pattern: &str, text: &str) -> bool {
    let mut pattern: Vec<char> = pattern.replace('[', "[[]").chars().collect();
    pattern.dedup_by(|next, last| (*last, *next) == ('*', '*'));
    glob::Pattern::new(&String::from_iter(pattern)).is_ok_and(|pattern| pattern.matches(text))
}

#[test]
fn brackets_are_plain_text_and_stars_cross_slashes() {
    assert!(is_like("[mq-*] *", "[mq-deadline] none") && is_like("0::/**x", "0::/a/x") && !is_like("[ab]", "a"));
}
