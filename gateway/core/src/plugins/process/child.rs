//! One run of a plugin's program, from spawn to the last process of its group.

use std::{
    os::unix::process::ExitStatusExt,
    pin::pin,
    process::ExitStatus,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::FutureExt;
use gateway_protocol::{Ended, Methods, Peer, messages::LogLevel};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    net::unix::pipe,
    process::Child,
    sync::SetOnce,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    disk::DiskShare,
    egress, launch,
    log::Log,
    monitor::{ExceededLimit, Group, Watched},
    spawner::Spawner,
    wire_log::WireLog,
};
use crate::{
    base::{
        config::Network,
        error::{Error, ErrorKind, Result},
        secrets::HeldSecrets,
        text::{clip, printable},
    },
    plugins::prepare::Version,
    sandbox::Helper,
};

/// How long each step of a graceful stop waits: after `shutdown`, after closing stdin, after SIGTERM.
pub const STOP_STEP: Duration = Duration::from_millis(700);
/// How long to wait for a pipe to close after its process has exited, or the reverse.
pub const LINGER: Duration = Duration::from_millis(200);

/// How much of the gateway's memory a process's open requests may take.
const MAX_SERVED_BYTES: usize = 64 << 20;
const QUEUE_POLL: Duration = Duration::from_millis(100);

pub struct Process {
    pub pid: Pid,
    /// Speaks JSON-RPC over its stdin and stdout.
    pub peer: Peer,
    /// How it ended, with the end of its stderr as the detail.
    pub ending: SetOnce<Error>,
    secrets: Arc<HeldSecrets>,
    exceeded_limit: OnceLock<ExceededLimit>,
    log: Arc<Log>,
    /// Where the refusals of this process begin.
    first_refusal: u64,
    stderr_tail: Mutex<String>,
    stop: CancellationToken,
    had_to_be_signalled: OnceLock<()>,
}

/// What ties a process to its plugin.
pub struct ProcessContext {
    pub log: Arc<Log>,
    /// What its errors and its log must not show.
    pub secrets: Arc<HeldSecrets>,
    /// Kills its process group.
    pub kill: CancellationToken,
    /// Set if it serves only this person.
    pub person: Option<String>,
}

impl Process {
    /// `methods` answer its requests.
    pub async fn spawn(
        version: Arc<Version>,
        (peer, methods): (Peer, Methods),
        ProcessContext { log, secrets, kill, person }: ProcessContext,
        spawner: &Arc<Spawner>,
    ) -> Result<Arc<Self>> {
        let launch = launch::plan(&version, person.as_deref(), &spawner.toolchain).await?;
        let folder = version.recipe.data(spawner.toolchain.settings.home(), person.as_deref());
        let disk = launch.limits.disk_bytes.map(|bytes| DiskShare { folder, bytes });
        // Otherwise a process that ends before it is measured could add to it at each start.
        if let Some(disk) = &disk
            && disk.forbids_start(log.shares_reached.counts().contains_key("disk")).await
        {
            log.shares_reached.add("disk");
            let cause = ExceededLimit::Disk(disk.bytes).describe(&format!("plugins.{}", log.plugin));
            let remedy = format!(
                "raise that, or delete files in {}, and any that cannot be listed",
                disk.folder.display()
            );
            return Err(Error::new(ErrorKind::PluginUnavailable, format!("it {cause}; {remedy}")));
        }
        let failed =
            |error| Error::new(ErrorKind::PluginUnavailable, format!("no process could be started: {error}"));
        let Helper { child, stdin, handover } = spawner.spare.take().map_err(failed)?;
        let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).expect("a new child has an id");
        log.hide(&secrets);
        log.refusals.begin(&version, launch.confinement.as_ref(), spawner.toolchain.settings.home());
        peer.limit_served_bytes(MAX_SERVED_BYTES);
        let process = Arc::new(Self {
            pid,
            peer,
            ending: SetOnce::new(),
            secrets,
            exceeded_limit: OnceLock::new(),
            log: log.clone(),
            first_refusal: log.refusals.mark(),
            stderr_tail: Mutex::default(),
            stop: CancellationToken::new(),
            had_to_be_signalled: OnceLock::new(),
        });
        let confinement = launch.confinement.as_ref();
        let watched = Watched {
            group: Arc::<Self>::downgrade(&process),
            limits: launch.limits,
            may_have_children: confinement.is_none_or(|confinement| confinement.subprocess),
            opens_own_sockets: confinement.is_none_or(|confinement| confinement.network == Network::Any),
        };
        // The monitor and the reaper must know of the process before it can start anything.
        spawner.monitor.watch(watched).and_then(|()| spawner.reaper.watch(pid)).map_err(failed)?;

        let (handle, spawner) = (process.clone(), spawner.clone());
        spawner.tasks.clone().spawn(async move {
            let sandbox = async {
                if let Err(error) = handover.complete(&launch, egress::of(&version, &log, &process)).await {
                    log.report(LogLevel::Error, format!("its sandbox failed: {error}"));
                    process.signal(Signal::KILL);
                }
                std::future::pending().await
            };
            let measuring = async {
                if let Some(disk) = disk {
                    disk.until_exceeded().await;
                    process.stop_for(ExceededLimit::Disk(disk.bytes));
                }
                std::future::pending().await
            };
            tokio::select! {
                () = run_to_end(child, stdin, &process, &log, &methods, &kill) => {}
                () = sandbox => {}
                () = measuring => {}
            }
            spawner.reaper.forget(pid);
            // If this is the version's last process, dropping it deletes the snapshot, which blocks.
            tokio::task::spawn_blocking(|| drop(version));
        });
        Ok(handle)
    }

    /// Closes its stdin, and then signals it, until it has ended.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.ending.wait().await;
    }

    /// Whether `ping` returns in time. A plugin may serve one request at a time, so `timeout` starts when the
    /// earlier ones have ended.
    pub async fn answers_in_time(&self, ping: impl Future, timeout: Duration) -> bool {
        let last_earlier = self.peer.last_id();
        let deadline = async {
            while self.peer.oldest_waiting().is_some_and(|oldest| oldest <= last_earlier) {
                sleep(QUEUE_POLL).await;
            }
            sleep(timeout).await;
        };
        tokio::select! {
            biased;
            _ = ping => true,
            () = deadline => false,
        }
    }

    /// Stops the process, and says whether the end of its input was enough for that.
    pub async fn ends_when_input_closes(&self) -> bool {
        self.stop().await;
        self.had_to_be_signalled.get().is_none()
    }

    /// Adds the end of its stderr, and what the sandbox has refused it, to an error about it.
    pub fn with_stderr(&self, error: Error) -> Error {
        let error = match self.stderr_tail().trim() {
            "" => error,
            tail => error.with_detail(format!("The end of its stderr:\n{tail}")),
        };
        self.log.refusals.explain(error, self.first_refusal)
    }

    /// The line of its stderr that most likely says why it ended.
    pub fn last_error(&self) -> Option<String> {
        let tail = self.stderr_tail();
        let names_error = |line: &&str| {
            let name = line.split([':', ' ']).next().unwrap_or_default();
            ["Error", "error", "Exception"].iter().any(|ending| name.ends_with(ending))
        };
        // What is indented is a stack or a quote of the code, and Rust ends a panic with a note.
        let lines = || tail.lines().filter(|line| line.starts_with(|it: char| !it.is_whitespace()));
        let line =
            lines().rfind(names_error).or_else(|| lines().rfind(|line| !line.starts_with("note: ")))?;
        Some(clip(line, 500).into())
    }

    fn stderr_tail(&self) -> String {
        printable(&self.secrets.hide(self.stderr_tail.lock().replace("\r\n", "\n")))
    }

    fn signal(&self, signal: Signal) {
        _ = kill_process_group(self.pid, signal);
    }
}

impl Group for Process {
    fn leader(&self) -> Pid {
        self.pid
    }

    fn has_ended(&self) -> bool {
        self.ending.initialized()
    }

    fn stop_for(&self, exceeded_limit: ExceededLimit) {
        let share = exceeded_limit.name();
        if !self.has_ended() && self.exceeded_limit.set(exceeded_limit).is_ok() {
            self.log.shares_reached.add(share);
            self.signal(Signal::KILL);
        }
    }
}

/// Serves the process's three pipes until it is gone, and then fails the calls that it left open.
async fn run_to_end(
    mut child: Child,
    mut stdin: pipe::Sender,
    process: &Process,
    log: &Log,
    methods: &Methods,
    kill: &CancellationToken,
) {
    let (mut stdout, stderr) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
    let mut logging = pin!(log.drain(stderr, &process.stderr_tail).fuse());

    let lifecycle = async {
        let on_stray_output = |line: &str| log.record_stray_output(line);
        let ending = {
            let mut wire = pin!(process.peer.run(
                WireLog::new(&mut stdout, &log.plugin),
                WireLog::new(&mut stdin, &log.plugin),
                methods,
                on_stray_output
            ));
            tokio::select! {
                status = child.wait() => {
                    // A grandchild may hold stdout open, and the last replies may still be in it.
                    process.signal(Signal::KILL);
                    _ = timeout(LINGER, &mut wire).await;
                    Some(describe(status.ok()))
                }
                ended = &mut wire => Some(match (&ended, timeout(LINGER, child.wait())) {
                    (Ended::Closed, exit) => exit.await.map_or(ended.to_string(), |status| describe(status.ok())),
                    (Ended::LineTooLong(_), _) => format!("{ended} (`limits.frame`)"),
                    (Ended::Failed(_), _) => ended.to_string(),
                }),
                () = kill.cancelled() => Some("was stopped".into()),
                () = process.stop.cancelled() => None,
            }
        };
        let mut stdin = Some(stdin);
        if ending.is_none() {
            drop(stdin.take());
            if timeout(STOP_STEP, child.wait()).await.is_err() {
                _ = process.had_to_be_signalled.set(());
                process.signal(Signal::TERM);
                _ = timeout(STOP_STEP, child.wait()).await;
            }
        }
        process.signal(Signal::KILL);
        _ = child.start_kill();
        _ = child.wait().await;
        // Requests that are still in the pipe were never seen, so they can go to the next process.
        let unread = stdin.and_then(|stdin| rustix::io::ioctl_fionread(stdin).ok()).unwrap_or(0);
        (ending.unwrap_or("was stopped".into()), unread)
    };
    let mut lifecycle = pin!(lifecycle);
    let (ending, unread) = tokio::select! {
        outcome = &mut lifecycle => {
            tokio::select! { () = logging => {}, () = sleep(LINGER) => {} }
            outcome
        }
        () = &mut logging => lifecycle.await,
    };
    let ending = process
        .exceeded_limit
        .get()
        .map_or(ending, |exceeded_limit| exceeded_limit.describe(&format!("plugins.{}", log.plugin)));
    _ = process.ending.set(process.with_stderr(Error::new(ErrorKind::PluginFailed, &ending)));
    process.peer.close(&ending, unread);
}

pub fn describe(status: Option<ExitStatus>) -> String {
    match (status.and_then(|status| status.code()), status.and_then(|status| status.signal())) {
        (Some(code), _) => format!("exited with status {code}"),
        (_, Some(signal)) => format!("was killed by signal {signal}"),
        _ => "exited".into(),
    }
}
