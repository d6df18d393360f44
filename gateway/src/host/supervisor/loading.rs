//! From what is on disk to a version that serves, or to a refusal.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use gateway_protocol::messages::LogLevel;
use tokio::time::sleep;

use super::{Attempt, Supervisor};
use crate::{
    error::{Code, Error, Result},
    host::{
        Dependencies, State,
        call::Lanes,
        handshake::Failure,
        plugin::Availability,
        recipe::Recipe,
        restarts::Restarts,
        version::{Rejection, Version},
    },
    package::{Manifest, Provide, Source},
};

/// At the gateway's start, how long all calls wait for a plugin that had no guard last time and
/// promises nothing, in case it has gained one.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(1);

impl Supervisor {
    pub(super) async fn prepare(&mut self, recipe: Arc<Recipe>, is_at_start: bool) {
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

    pub(super) async fn on_prepared(&mut self, prepared: Result<Version, Rejection>) {
        let version = match prepared {
            Ok(version) => Arc::new(version),
            Err(Rejection { recipe, error, manifest, promised }) => {
                // The machine's fault, such as a full disk, can pass with no change to the plugin.
                if error.code == Code::Internal {
                    let pause = sleep(recipe.limits.restart_max.0);
                    let again = Version::prepare(recipe, self.services.clone());
                    self.preparing = Some(pause.then(|()| again).boxed());
                }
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

    pub(super) async fn on_loaded(&mut self, (version, started): Attempt) {
        match started {
            Ok(greeted) => {
                (self.restarting, self.crew, self.restarts) = (None, None, Restarts::default());
                self.plugin.lanes.store(Arc::new(Lanes::new(&version.recipe.limits)));
                {
                    let mut status = self.plugin.status.lock();
                    (status.error, status.loads) = (None, status.loads.wrapping_add(1));
                }
                self.knowledge.expect_new_version(&version);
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

    /// Turns down what is on disk. A version that has run goes on; otherwise the plugin is rejected.
    pub(super) async fn refuse(&mut self, error: Error, promised: Vec<Provide>) {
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

    pub(super) fn reject(&mut self, error: Error) {
        self.plugin.log.report(LogLevel::Error, format!("rejected: {}", error.message));
        self.rest(State::Rejected, error.clone(), None);
        self.plugin.status.lock().error = Some(error);
    }
}

/// Fetching can take minutes, which the calls of other plugins should not have to wait.
fn fetches_and_promises_no_guard(source: &Source) -> bool {
    let dependencies = Manifest::read(source).and_then(|manifest| Dependencies::of(source, &manifest));
    matches!(dependencies, Ok(Some(_))) && !Manifest::promises(source).iter().any(Provide::is_guard)
}
