//! Runs jobs in a guest: over the direct port where that serves, and else over SSH.

use std::fs::File;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use peakrig_wire::{InitRequest, Job, LOGIN_JOB, RUN_JOB, SYNC};

use super::ssh::{Captured, Connection, READER_GONE, Streams};
use super::vm::Vm;
use super::watch::{StageError, ran_out};
use peakrig_base::files;
use peakrig_model::spec::GuestOptions;

/// How long a guest whose command ran out of time gets to show that it still answers.
const TO_ANSWER: Duration = Duration::from_secs(30);

type Transport = fn(&mut Vm, &'static str, &Job, Option<Duration>, Streams<'_>) -> Result<Option<u8>>;

impl Vm {
    /// It goes over SSH, which leaves the direct port's waiting process for the first command.
    pub(crate) fn preinstall(&mut self) -> Result<()> {
        self.hardware.preinstalled.clone().iter().try_for_each(|program| {
            let job = Job::new(["sh", "-c", "cat > \"$0\" && chmod 755 \"$0\"", program.path]);
            let input = Some(files::anonymous(&program.bytes)?);
            self.run_helper(Vm::run_over_ssh, "copy the probe", &job, input, &mut std::io::sink())
        })
    }

    /// Runs a job as the stage `name`, and gives its exit status. `None` says that `limit` ran out,
    /// and that the guest still answers.
    pub fn run(
        &mut self,
        name: &'static str,
        job: &Job,
        limit: Option<Duration>,
        streams: Streams<'_>,
    ) -> Result<Option<u8>> {
        self.refresh_root()?;
        // The direct port has no terminal, and is lost with a job that does not run to its end.
        if streams.terminal || !self.direct.is_usable() {
            return self.run_over_ssh(name, job, limit, streams);
        }
        let start = self.begin(limit, Some(self.direct.socket()?));
        let result = self.direct.run(job, streams);
        self.conclude(name, start, limit, result)
    }

    fn run_over_ssh(
        &mut self,
        name: &'static str,
        job: &Job,
        limit: Option<Duration>,
        streams: Streams<'_>,
    ) -> Result<Option<u8>> {
        let connection = match self.ssh.take() {
            Some(connection) => connection,
            None => self.stage("ssh", |vm| {
                let (ours, theirs) = UnixStream::pair()?;
                vm.attach(theirs)?;
                Connection::open(ours, &vm.hardware.keys)
            })?,
        };
        let number = self.port.next_number();
        let start = self.begin(limit, Some(connection.socket()?));
        let result = self
            .port
            .tell(&InitRequest::Job(number, job.clone()))
            .and_then(|()| connection.run(&format!("{RUN_JOB} {number}"), streams));
        let status = self.conclude(name, start, limit, result)?;
        // One whose output nobody reads is still clogged with it.
        self.ssh = status.is_some_and(|status| status != READER_GONE).then_some(connection);
        Ok(status)
    }

    fn conclude(
        &mut self,
        name: &'static str,
        start: Instant,
        limit: Option<Duration>,
        result: Result<u8>,
    ) -> Result<Option<u8>> {
        let was_stopped = self.qemu.watch.was_stopped();
        let status = match (self.end(name, start), result) {
            (false, Ok(status)) => Ok(Some(status)),
            (false, Err(error)) => Err(self.abandon(name, &error).into()),
            (true, _) => {
                self.begin(Some(TO_ANSWER.min(self.stage_limit())), None);
                let answer =
                    self.port.tell(&InitRequest::LogBlockedTasks).and_then(|()| self.port.tell(&InitRequest::ReadLog));
                self.qemu.watch.end();
                let (error, but) = match answer {
                    Ok(()) if !was_stopped => {
                        self.qemu.watch.dump();
                        return self.devices.check_shares().map(|()| None);
                    }
                    Ok(()) => (anyhow::anyhow!("QEMU was stopped"), "QEMU was stopped for a part of it"),
                    Err(error) => (error, "the guest no longer answers"),
                };
                let cause = format!("{}, and {but}", ran_out(limit.unwrap_or_default()));
                Err(StageError { cause, ..self.abandon(name, &error) }.into())
            }
        };
        status.and_then(|status| self.devices.check_shares().map(|()| status))
    }

    /// Gives plain SSH logins the job's environment and folder.
    pub fn set_login(&mut self, job: Job) -> Result<()> {
        Ok(self.stage("log-in", |vm| vm.port.tell(&InitRequest::Job(LOGIN_JOB, job)))?)
    }

    /// Runs a job of the rig's own, which must succeed.
    pub fn helper(&mut self, name: &'static str, job: &Job, input: Option<File>, output: &mut dyn Write) -> Result<()> {
        self.run_helper(Vm::run, name, job, input, output)
    }

    fn run_helper(
        &mut self,
        run: Transport,
        name: &'static str,
        job: &Job,
        input: Option<File>,
        output: &mut dyn Write,
    ) -> Result<()> {
        let (mut errors, limit) = (Captured::default(), self.stage_limit());
        let status =
            run(self, name, job, Some(limit), Streams { input, output, errors: &mut errors, terminal: false })?;
        ensure!(
            status.ok_or_else(|| self.overdue(name, limit))? == 0,
            "in the stage `{name}`, {}",
            errors.text().trim()
        );
        Ok(())
    }

    /// Has the guest hand over what it has written to shared folders and drives.
    pub fn sync_shares(&mut self, options: &GuestOptions) -> Result<()> {
        if !options.writes_to_host() {
            return Ok(());
        }
        self.helper("sync", &Job { as_root: true, ..Job::new([SYNC]) }, None, &mut std::io::sink())
    }
}
