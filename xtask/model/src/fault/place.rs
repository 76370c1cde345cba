//! Says where a report happened, in words that are the same on another run and after a point release.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::{Kind, pattern};

/// Functions that report, check or copy for their caller, whose fault it is.
const HELPERS: &[&str] = &[
    r"(dump|show)_(stack|backtrace|regs|trace)\w*|v?panic|check_panic_on_warn|warn|warn_slowpath\w*|report_bug|die",
    r"stack_chk_fail|fortify_\w+|usercopy_\w+|check_(heap_object|object_size)|(ubsan|kasan|k?[amct]san|kfence)_\w+",
    r"print_(report|address_description|trailer|bad_\w+|\w+_bug)|check_(memory_region|region)\w*|instrument_\w+",
    r"list_(add|del)\w*|refcount_\w+|kref_\w+|debug_(print_)?object\w*|debug_check_\w+",
    r"might_(sleep|resched|fault|alloc)|cant_(sleep|migrate)|schedule_(bug|debug)|check_preemption_disabled",
    r"debug_smp_processor_id|this_cpu_preempt_check|(native_)?(read|write)_msr\w*|ex_handler_\w+|fixup_exception",
    r"lock_(acquire|release|acquired|contended|is_held\w*)|lockdep_\w+|(register|look_up)_lock_class|assign_lock_key",
    r"mark_(lock|usage|held_locks)\w*|check_(deadlock|noncircular|prevs?_add|wait_context|flags)|valid(ate)?_(chain|state)",
    r"(do_)?(raw_|rt_|queued_|native_queued_|pv_queued_)?(spin|read|write)_(try|un)?lock\w*|(spin|rwlock)_(bug|dump)",
    r"(rt_|ww_)?mutex_\w+|(percpu_)?(down|up)(_(read|write|common|killable|interruptible|timeout)\w*)?|rwsem_\w+",
    r"mem(cpy|move|set|cmp|chr)\w*|str(n?len|n?cmp|[nls]?cpy|n?chr)|(raw_)?copy_(to|from)_user|rep_(movs|stos)_\w+",
    r"kv?(m|z|c|re)alloc\w*|do_kmalloc\w*|kv?free\w*|kmem_cache_\w+|kmemdup\w*|kstrdup\w*|kmemleak_\w+|create_object",
    r"v(m|z)alloc\w*|pcpu_alloc\w*|alloc_percpu\w*|kvmemdup\w*|kv?asprintf\w*|kstrndup|memdup_user\w*",
    r"slab_\w+|object_err|check_(object|slab|bytes_and_report)|(alloc|free)_(debug_processing|to_partial_list)",
    r"(folio_alloc|alloc_(frozen_)?pages|get_free_pages)\w*|get_page_from_freelist|rmqueue\w*|check_new_page\w*",
    r"bad_page|free_(unref_|frozen_|pcp_?)?(pages?|folios|prepare)(_\w+)?|(folios?_put|put_page|release_pages)\w*",
];
/// Functions that any waiting task is in.
const WAITING: &[&str] = &[
    r"switch_to\w*|context_switch|(io_|preempt_|rt_mutex_)?schedule\w*|cond_resched\w*|percpu_rwsem_wait|sb_start_\w+",
    r"(do_)?wait_for_(common|completion)\w*|(out_of_line_)?wait_on_bit\w*|bit_wait\w*|(folio_)?wait_(on_page_)?bit\w*",
    r"folio_lock\w*|lock_page\w*|msleep\w*|u?sleep_range\w*|[nu]?delay\w*|const_udelay",
];
/// What the timer runs on top of a stuck CPU, in order to report it.
const WATCHING: &[&str] = &[
    r"watchdog_\w+|(nmi|arch)_(cpu|trigger)_\w+|dump_cpu_task|sched_show_task|print_(other_)?cpu_stall|check_cpu_stall",
    r"rcu_(dump_cpu_stacks|sched_clock_irq|check_\w+|pending)|update_process_times|tick_\w+|hrtimer_(interrupt|run_\w+)",
    r"arch_timer_handler\w*|handle_percpu_\w+|(generic_)?handle_domain_irq|perf_event_\w+|trace_hardirqs_\w+",
];
/// Where one context ends and the one that it interrupted begins.
const ENTRIES: &[&str] = &[
    r"(asm_|instr_)?(sysvec_\w+|common_interrupt|exc_nmi)|\w*apic_timer_interrupt|(end_repeat_|(default_)?do_)?nmi(_handle)?",
    r"(do|handle|invoke)_softirq\w*|softirqentry_text_start|irq_exit\w*|irqentry_\w+|do_IRQ|ret_from_\w+",
    r"el[01][ht]?_\w+|gic_handle_irq|call_on_irq_stack|do_interrupt_handler|asm_call_\w+|entry_SYSCALL\w*",
];
/// Functions that only hand work on, and so stand under a great many stacks.
const DISPATCHERS: &[&str] = &[
    r"do_syscall_\w+|x64_sys_call|invoke_syscall|(do_)?el0_svc\w*|kthread|worker_thread|process_(one|scheduled)_works?",
    r"smpboot_thread_fn|run_ksoftirqd|run_timer\w*|call_timer_fn|expire_timers|tasklet_action\w*|task_work_run",
    r"(k?sys|vfs|new_sync|do_iter|do_vfs|proc_reg|full_proxy|kernfs_fop|cgroup_file|seq)_p?(read|write|ioctl)\w*",
    r"do_(read|write)v|do_loop_readv_writev|sysfs_kf_\w+|do_one_initcall|direct_entry|lkdtm_do_action",
];

/// Matches whole names, with any leading underscores.
fn any_of(lists: &[&[&str]]) -> Regex {
    pattern(&format!("(?-u)^_*({})$", lists.concat().join("|")))
}

static HELPER: LazyLock<Regex> = LazyLock::new(|| any_of(&[HELPERS]));
static INCIDENTAL: LazyLock<Regex> = LazyLock::new(|| any_of(&[HELPERS, WAITING, WATCHING, ENTRIES]));
static ENTRY: LazyLock<Regex> = LazyLock::new(|| any_of(&[ENTRIES]));
static DISPATCHER: LazyLock<Regex> = LazyLock::new(|| any_of(&[DISPATCHERS]));

/// `site` is the line of a `WARN()` or a `BUG()`, if the report has one.
pub(super) fn of(kind: Kind, site: Option<&str>, lines: &[String]) -> Option<String> {
    let head = lines.first()?.as_str();
    let frames: Vec<&str> = stack(lines).into_iter().filter_map(|line| function(line)).collect();
    let innermost = || frames.iter().copied().find(|name| !INCIDENTAL.is_match(name));
    let file_and = |line: Option<&str>, function: Option<&str>| {
        let words: Vec<&str> = line.and_then(file).into_iter().chain(function).collect();
        (!words.is_empty()).then(|| words.join(" "))
    };
    // The function that a line names, or the one that trapped, unless it only did as it was told.
    let culprit = |line: Option<&str>| {
        let named = line.and_then(function).or(frames.first().copied());
        named.filter(|name| !HELPER.is_match(name)).or(innermost()).or(named).map(str::to_owned)
    };
    match kind {
        // These are noticed later, by a task that had no part in them.
        Kind::BadRss | Kind::WorkqueueLockup | Kind::NetdevLeak | Kind::BadIrq | Kind::MachineCheck => None,
        Kind::SoftLockup | Kind::HardLockup | Kind::RcuStall | Kind::CsdLockup => outermost(&frames).map(str::to_owned),
        Kind::LockInversion => locks(lines),
        Kind::Kcsan => head.split_once(" in ").map(|(_, racers)| wording(racers)),
        Kind::Ubsan => file_and(lines.iter().map(String::as_str).find(|line| line.starts_with("UBSAN")), innermost()),
        Kind::Kasan | Kind::Kmsan | Kind::Kfence => culprit(Some(head)),
        _ if site.is_some() => file_and(site, culprit(site).as_deref()),
        Kind::Oops => culprit(None),
        Kind::Bug | Kind::Panic => {
            innermost().map(str::to_owned).or_else(|| head.split_once(": ").map(|(_, reason)| wording(reason)))
        }
        _ => innermost().map(str::to_owned),
    }
    .filter(|place| !place.is_empty())
}

/// What tells a warning from others in its function: its message, or else the condition on its `site` line.
pub(super) fn detail(site: &str, message: Option<&String>) -> Option<String> {
    static CONDITION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^WARNING: \[([ -~]+)\] ?\S+:\d+ at "));
    let message = message.map(|line| wording(line)).filter(|words| !words.is_empty());
    message.or_else(|| Some(CONDITION.captures(site)?[1].to_owned()))
}

pub(super) fn line_number(site: &str) -> Option<u32> {
    let (_, rest) = site.split_once(&format!("{}:", file(site)?))?;
    rest.split(' ').next()?.parse().ok()
}

pub(super) fn starts_stack(line: &str) -> bool {
    matches!(line.trim(), "Call Trace:" | "Call trace:")
}

/// The lines of the report's first stack, from the inside out, without the unwinder's guesses (`?`).
pub(super) fn stack(lines: &[String]) -> Vec<&String> {
    // Where the CPU stood, or where a lock is being taken.
    static COUNTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(RIP: |pc : |PC is at |\S* \(.*\}, at: )"));
    static FRAME: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(kmemleak:)?\s*(\[<[0-9a-z_()]+>\] +)?[\w.]+\+0x|\}, at: "));
    let mut stacks = lines.split(|line| starts_stack(line));
    let before = stacks.next().unwrap_or_default();
    // Frames before the heading tell an object's history. Some reports have no heading.
    let (before, stack) = stacks.next().map_or((&[][..], before), |stack| (before, stack));
    let before = before.iter().filter(|line| COUNTER.is_match(line));
    let stack = stack.iter().take_while(|line| !line.starts_with("Allocated by task "));
    before.chain(stack.filter(|line| COUNTER.is_match(line) || FRAME.is_match(line))).collect()
}

/// A stuck CPU is caught anywhere in its loop, so only the way into the loop is the same each time.
fn outermost<'a>(frames: &[&'a str]) -> Option<&'a str> {
    frames.split(|name| ENTRY.is_match(name)).find_map(|context| {
        let mut own = context.iter().copied().filter(|name| !INCIDENTAL.is_match(name));
        own.clone().rfind(|name| !DISPATCHER.is_match(name)).or_else(|| own.next())
    })
}

/// The first function in a line, without its offset or what the compiler and the system call wrappers add.
pub(super) fn function(line: &str) -> Option<&str> {
    static FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?-u)\b(?:__(?:x64|ia32|arm64|se|do)_(sys_\w+)|([A-Za-z_]\w*))[\w.]*\+0x[0-9a-f]+/0x")
    });
    let names = FUNCTION.captures(line)?;
    Some(names.get(1).or(names.get(2))?.as_str())
}

/// The source file in a line, from the top of the kernel's tree, wherever that was built.
fn file(line: &str) -> Option<&str> {
    static FILE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?-u)(?: at | in |: |\] ?)([\w./+~-]+\.(?:[chS]|rs))(?:[:! ]|$)"));
    static TOP: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?:^|/)((arch|block|crypto|drivers|fs|include|init|io_uring|ipc|kernel|lib|mm|net|rust|security|sound|virt)/.*)",
        )
    });
    let path = FILE.captures(line)?.get(1)?.as_str();
    Some(TOP.captures(path).and_then(|inside| inside.get(1)).map_or(path, |inside| inside.as_str()))
}

/// The classes of lock in the cycle, sorted, because chance decides which link lockdep meets last.
fn locks(lines: &[String]) -> Option<String> {
    static LOCK: LazyLock<Regex> = LazyLock::new(|| pattern(r" \(([ -~]+?)(?:#\d+)?(?:/\d)?\) ?\{[-+.?]+\}"));
    let class = |line: &String| Some(LOCK.captures(line)?[1].to_owned());
    let mut classes: BTreeSet<String> =
        lines.iter().filter(|line| line.starts_with("-> #")).filter_map(class).collect();
    if classes.is_empty() {
        classes = lines.iter().filter_map(class).take(2).collect();
    }
    Some(Vec::from_iter(classes).join(", "))
}

/// The first words of a message, without those that may be numbers, addresses or ids.
fn wording(text: &str) -> String {
    let is_fixed = |word: &&str| {
        let is_number = word.chars().all(|letter| letter.is_ascii_hexdigit()) && word.len() >= 8;
        !is_number && word.chars().all(|letter| letter.is_ascii_graphic() && !letter.is_ascii_digit())
    };
    let words = text.split_whitespace().filter_map(|word| function(word).or(Some(word).filter(is_fixed)));
    words.take(8).collect::<Vec<_>>().join(" ")
}
