//! The rig's own terminal, while a guest's terminal stands in for it.

use std::io::stdin;

use anyhow::Result;
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use ssh2::Channel;

/// Every key goes to the guest, Ctrl-C included, until this is dropped.
pub struct RawTerminal {
    before: Termios,
    /// Columns and rows, as the guest knows them.
    size: (u32, u32),
}

fn size() -> (u32, u32) {
    let (rows, columns) = console::Term::stdout().size();
    (columns.into(), rows.into())
}

impl RawTerminal {
    pub fn open(channel: &mut Channel) -> Result<RawTerminal> {
        let terminal = RawTerminal { before: tcgetattr(stdin())?, size: size() };
        channel.request_pty(
            &std::env::var("TERM").unwrap_or_else(|_| "vt100".to_owned()),
            None,
            Some((terminal.size.0, terminal.size.1, 0, 0)),
        )?;
        let mut raw = terminal.before.clone();
        cfmakeraw(&mut raw);
        tcsetattr(stdin(), SetArg::TCSADRAIN, &raw)?;
        Ok(terminal)
    }

    /// A request that cannot be sent now is made again at the next call.
    pub fn follow_size(&mut self, channel: &mut Channel) {
        let now = size();
        if now != self.size && channel.request_pty_size(now.0, now.1, None, None).is_ok() {
            self.size = now;
        }
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let _ = tcsetattr(stdin(), SetArg::TCSADRAIN, &self.before);
    }
}
