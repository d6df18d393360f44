//! Keeps one plugin as the operator wants it: loads, reloads, restarts and stops it.
//!
//! A reload starts the new process, switches, and then drains the old. Until the switch, the old
//! version serves and is what a crash restarts.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, future::BoxFuture};
use gateway_protocol::messages::LogLevel;
use tokio::{sync::watch, time::sleep};

use super::{
    Dependencies, Plugin, Services, State,
    call::Lanes,
    handshake::{self, Failure, Greeted},
    health,
    knowledge::Knowledge,
    plugin::Availability,
    process::Process,
    restarts::Restarts,
    supervised::{Order, Progress, Wanted},
    version::{Recipe, Rejection, Version},
};
use crate::{
    error::{Code, Error, Result},
    package::{Manifest, Provide, Source},
};

/// A restart that is due within this is prompt: calls wait for it instead of failing.
const PROMPT: Duration = Duration::from_secs(1);
/// At the gateway's start, how long all calls wait for a plugin that had no guard last time and
/// promises nothing, in case it has gained one.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(1);

type Task<T> = Option<BoxFuture<'static, T>>;
type Attempt = (Arc<Version>, Result<Greeted, Failure>);

pub struct Supervisor {
    plugin: Arc<Plugin>,
    services: Arc<Services>,
    knowledge: Knowledge,
    progress: watch::Sender<Progress>,
    order: u64,
    /// The recipe of the version that serves or is being restarted, if that has ever run.
    proven: Option<Arc<Recipe>>,
    serving: Option<Serving>,
    restarts: Restarts,
    trouble: Task<Error>,
    preparing: Task<Result<Version, Rejection>>,
    loading: Task<Attempt>,
    restarting: Task<Attempt>,
    doubt: Task<()>,
}

struct Serving {
    version: Arc<Version>,
    process: Process,
    since: Instant,
}

impl Supervisor {
    pub fn new(
        plugin: Arc<Plugin>,
        services: Arc<Services>,
        knowledge: Knowledge,
        progress: watch::Sender<Progress>,
    ) -> Self {
        Self {
            plugin,
            services,
            knowledge,
            progress,
            order: 0,
            proven: None,
            serving: None,
            restarts: Restarts::default(),
            trouble: None,
            preparing: None,
            loading: None,
            restarting: None,
            doubt: None,
        }
    }

    pub async fn run(mut self, mut orders: watch::Receiver<Order>) {
        orders.mark_changed();
        loop {
            tokio::select! {
                biased;
                changed = orders.changed() => {
                    let Ok(()) = changed else { return };
                    let order = orders.borrow_and_update().clone();
                    self.obey(order).await;
                    self.progress.send_modify(|progress| progress.begun = self.order);
                }
                cause = finish(&mut self.trouble) => self.recover(cause),
                prepared = finish(&mut self.preparing) => self.on_prepared(prepared).await,
                attempt = finish(&mut self.loading) => self.on_loaded(attempt).await,
                attempt = finish(&mut self.restarting) => self.on_restarted(attempt).await,
                () = finish(&mut self.doubt) => self.knowledge.end_doubt().await,
            }
        }
    }

    async fn obey(&mut self, Order { number, wanted, is_at_start }: Order) {
        (self.order, self.preparing, self.loading, self.doubt) = (number, None, None, None);
        match wanted {
            Wanted::Running(recipe) => return self.prepare(recipe, is_at_start).await,
            Wanted::Stopped(source) => {
                let cause = Error::new(Code::Unavailable, "the gateway is stopping");
                self.rest(State::Stopped, cause, source.as_ref());
                self.knowledge.settle().await;
            }
            Wanted::Disabled(source) => {
                self.services.roster.withdraw(&self.plugin.name).await;
                self.rest(State::Disabled, Error::new(Code::Unavailable, "it is disabled"), source.as_ref());
            }
            Wanted::Missing => {
                let name = &self.plugin.name;
                let gone =
                    format!("its files are gone; put them back, or run `gateway plugin remove {name}`");
                self.plugin.status.lock().path = None;
                self.reject(Error::not_found(gone));
                self.knowledge.settle().await;
            }
        }
        self.conclude(Ok(()));
    }

    async fn prepare(&mut self, recipe: Arc<Recipe>, is_at_start: bool) {
        self.plugin.status.lock().path = Some(recipe.source.path.clone());
        // The old version may not outlast its rights, not even if the new one fails.
        if self.proven.as_ref().is_some_and(|proven| recipe.revokes(proven)) {
            self.stop_serving(State::Starting, Availability::Coming);
        }
        if self.proven.is_none() {
            (self.restarting, self.restarts) = (None, Restarts::default());
            self.enter(State::Starting, Availability::Coming);
            self.knowledge.begin_start(is_at_start).await;
            if fetches_and_promises_no_guard(&recipe.source) {
                self.doubt = Some(sleep(recipe.limits.handshake.0).boxed());
            }
        }
        self.preparing = Some(Version::prepare(recipe, self.services.clone()).boxed());
    }

    async fn on_prepared(&mut self, prepared: Result<Version, Rejection>) {
        let version = match prepared {
            Ok(version) => Arc::new(version),
            Err(Rejection { error, manifest, promised }) => {
                if let Some(manifest) = manifest.filter(|_| self.proven.is_none()) {
                    self.plugin.status.lock().manifest = *manifest;
                }
                return self.refuse(error, promised).await;
            }
        };
        if self.proven.is_none() {
            self.plugin.status.lock().manifest = version.manifest.clone();
            self.knowledge.read_manifest(&version).await;
            self.doubt = self.knowledge.is_in_slight_doubt().then(|| sleep(BENEFIT_OF_DOUBT).boxed());
        }
        self.loading = Some(self.attempt(version).boxed());
    }

    async fn on_loaded(&mut self, (version, started): Attempt) {
        match started {
            Ok(greeted) => {
                (self.restarting, self.restarts) = (None, Restarts::default());
                self.plugin.lanes.store(Arc::new(Lanes::new(&version.recipe.limits)));
                {
                    let mut status = self.plugin.status.lock();
                    (status.error, status.loads) = (None, status.loads.wrapping_add(1));
                }
                self.serve(version, greeted).await;
                self.conclude(Ok(()));
            }
            Err(Failure::Crashed(error)) if self.proven.is_none() => {
                self.restart_after_failure(version, &error);
                self.knowledge.settle_as_failed(Vec::new()).await;
                self.conclude(Err(error));
            }
            Err(Failure::Crashed(error)) => self.refuse(error, Vec::new()).await,
            Err(Failure::Refused { error, guards }) => self.refuse(error, guards).await,
        }
    }

    async fn on_restarted(&mut self, (version, started): Attempt) {
        match started {
            Ok(greeted) => self.serve(version, greeted).await,
            Err(Failure::Refused { error, guards }) if self.proven.is_none() => {
                self.refuse(error, guards).await
            }
            Err(Failure::Crashed(error) | Failure::Refused { error, .. }) => {
                self.restart_after_failure(version, &error)
            }
        }
    }

    /// Switches calls to a new process.
    async fn serve(&mut self, version: Arc<Version>, greeted: Greeted) {
        let Greeted { process, capabilities, scan, warnings } = greeted;
        let dropped = self.knowledge.confirm(capabilities, &version).await;
        let (link, limits) = (process.link.clone(), version.recipe.limits.clone());
        self.enter(State::Running, Availability::Up(link.clone()));
        self.knowledge.settle().await;

        let dropped = dropped
            .iter()
            .map(|guard| format!("this version no longer has `{guard}`, so that guard is lifted"));
        let warnings = [version.warnings.clone(), warnings, dropped.collect()].concat();
        let conflicts = self.services.roster.current.borrow().conflicts(&self.plugin.name);
        self.plugin.log.report(LogLevel::Info, format!("running as process {}", link.pid.as_raw_pid()));
        warnings.iter().chain(&conflicts).for_each(|warning| self.plugin.log.report(LogLevel::Warn, warning));
        {
            let mut status = self.plugin.status.lock();
            (status.manifest, status.warnings) = (version.manifest.clone(), warnings);
            status.hash = Some(version.snapshot.hash.clone());
            status.scan = Some(scan);
            status.granted = Some((version.rights.clone(), version.enforced));
        }
        self.proven = Some(version.recipe.clone());
        self.services.spare.replenish();
        self.trouble = Some(async move { health::trouble(&link, &limits).await }.boxed());
        if let Some(old) = self.serving.replace(Serving { version, process, since: Instant::now() }) {
            old.process.retire();
        }
    }

    /// Replaces a process that has ended or is wedged.
    fn recover(&mut self, cause: Error) {
        let Some(Serving { version, process, since }) = self.serving.take() else { return };
        let cause = Error { message: format!("it {}", cause.message), ..cause };
        let delay = self.restarts.delay_after(since.elapsed(), &version.recipe.limits);
        let availability =
            if delay <= PROMPT { Availability::Coming } else { Availability::Down(cause.clone()) };
        self.restart_in(delay, version, &cause, availability);
        process.retire();
    }

    fn restart_after_failure(&mut self, version: Arc<Version>, cause: &Error) {
        let delay = self.restarts.delay_after(Duration::ZERO, &version.recipe.limits);
        self.restart_in(delay, version, cause, Availability::Down(cause.clone()));
    }

    fn restart_in(&mut self, delay: Duration, version: Arc<Version>, cause: &Error, meanwhile: Availability) {
        // The detail is the end of its stderr, which the log has just shown.
        self.plugin
            .log
            .report(LogLevel::Warn, format!("{}; restarting in {} ms", cause.message, delay.as_millis()));
        self.plugin.status.lock().last_exit = Some(cause.clone());
        self.enter(State::Backoff, meanwhile);
        let (plugin, attempt) = (self.plugin.clone(), self.attempt(version));
        let restart = async move {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            {
                let mut status = plugin.status.lock();
                (status.state, status.restarts) = (State::Starting, status.restarts.saturating_add(1));
            }
            attempt.await
        };
        self.restarting = Some(restart.boxed());
    }

    fn attempt(&self, version: Arc<Version>) -> impl Future<Output = Attempt> + use<> {
        let start = handshake::start(version.clone(), self.plugin.clone(), self.services.clone());
        async { (version, start.await) }
    }

    /// Turns down what is on disk. A version that has run goes on; otherwise the plugin is rejected.
    async fn refuse(&mut self, error: Error, promised: Vec<Provide>) {
        if self.proven.is_some() {
            let error = error.within("the new version did not load, so the old one goes on");
            self.plugin.log.report(LogLevel::Error, &error.message);
            self.plugin.status.lock().error = Some(error.clone());
            return self.conclude(Err(error));
        }
        self.reject(error.clone());
        self.knowledge.settle_as_failed(promised).await;
        self.conclude(Err(error));
    }

    fn reject(&mut self, error: Error) {
        self.plugin.log.report(LogLevel::Error, format!("rejected: {}", error.message));
        self.rest(State::Rejected, error.clone(), None);
        self.plugin.status.lock().error = Some(error);
    }

    /// Stops running the plugin.
    fn rest(&mut self, state: State, cause: Error, source: Option<&Source>) {
        self.stop_serving(state, Availability::Down(cause));
        let manifest = source.map(Manifest::read);
        let mut status = self.plugin.status.lock();
        (status.hash, status.granted, status.scan, status.last_exit) = (None, None, None, None);
        status.path = source.map(|source| source.path.clone()).or(status.path.take());
        status.error = manifest.and_then(|read| read.map(|manifest| status.manifest = manifest).err());
    }

    fn stop_serving(&mut self, state: State, availability: Availability) {
        (self.proven, self.trouble, self.restarting) = (None, None, None);
        self.enter(state, availability);
        if let Some(serving) = self.serving.take() {
            serving.process.retire();
        }
    }

    fn enter(&self, state: State, availability: Availability) {
        let pid = if let Availability::Up(link) = &availability { Some(link.pid.as_raw_pid()) } else { None };
        self.plugin.availability.send_replace(availability);
        let mut status = self.plugin.status.lock();
        (status.state, status.pid) = (state, pid);
    }

    fn conclude(&mut self, result: Result<()>) {
        self.doubt = None;
        self.progress.send_modify(|progress| (progress.done, progress.error) = (self.order, result.err()));
    }
}

/// Fetching can take minutes, which the calls of other plugins should not have to wait.
fn fetches_and_promises_no_guard(source: &Source) -> bool {
    let dependencies = Manifest::read(source).and_then(|manifest| Dependencies::of(source, &manifest));
    matches!(dependencies, Ok(Some(_))) && !Manifest::promises(source).iter().any(Provide::is_guard)
}

/// Waits for the task, or for ever if there is none.
async fn finish<T>(task: &mut Task<T>) -> T {
    let Some(running) = task else { return std::future::pending().await };
    let output = running.await;
    *task = None;
    output
}
