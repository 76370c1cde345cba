//! QMP: QEMU's control connection.

use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use qapi::futures::{QapiStream, QmpStreamTokio};
use qapi::qmp::{self, MigrationStatus, QmpCommand};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{ReadHalf, WriteHalf};
use tokio::runtime::Runtime;

type Stream =
    QapiStream<QmpStreamTokio<ReadHalf<tokio::net::UnixStream>>, QmpStreamTokio<WriteHalf<tokio::net::UnixStream>>>;

pub struct Monitor {
    stream: Stream,
    runtime: Runtime,
    pub qemu_version: String,
}

impl Monitor {
    pub fn open(socket: UnixStream) -> Result<Monitor> {
        let runtime: Runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        socket.set_nonblocking(true)?;
        let (stream, version): (Stream, qmp::VersionTriple) = runtime.block_on(async {
            let greeting = QmpStreamTokio::open(tokio::net::UnixStream::from_std(socket)?).await?;
            let version: qmp::VersionTriple = greeting.capabilities.QMP.version.qemu.clone();
            anyhow::Ok((greeting.negotiate().await?, version))
        })?;
        Ok(Monitor { stream, runtime, qemu_version: format!("{}.{}.{}", version.major, version.minor, version.micro) })
    }

    /// Runs the command `C`, with its arguments as the QMP reference writes them.
    pub fn call<C: QmpCommand + DeserializeOwned>(&mut self, arguments: Value) -> Result<C::Ok> {
        let command: C = serde_json::from_value(arguments)?;
        self.runtime.block_on(self.stream.execute(command)).with_context(|| format!("QMP {}", C::NAME))
    }

    /// Saves to, or loads from, `uri` everything but the guest's memory, which has its own file.
    pub fn migrate<C: QmpCommand + DeserializeOwned>(&mut self, uri: &str) -> Result<()> {
        self.call::<qmp::migrate_set_capabilities>(
            json!({ "capabilities": [{ "capability": "x-ignore-shared", "state": true }] }),
        )?;
        self.call::<C>(json!({ "uri": uri }))?;
        loop {
            let progress: qmp::MigrationInfo = self.call::<qmp::query_migrate>(json!({}))?;
            match progress.status {
                Some(MigrationStatus::completed) => return Ok(()),
                Some(MigrationStatus::failed | MigrationStatus::cancelled) => {
                    bail!("migration failed: {}", progress.error_desc.unwrap_or_default())
                }
                _ => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }
}
